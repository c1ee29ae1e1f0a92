"""Operations that store visits, takes and screenings."""
