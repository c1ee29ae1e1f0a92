"""Operations on accounts and their credentials."""
