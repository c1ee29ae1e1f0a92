"""Database operations that the ORM does not provide."""
