"""Operations that erase a participant's data."""
