"""Operations that change a corpus."""
