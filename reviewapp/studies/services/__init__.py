"""Operations that create and modify studies."""
