"""Schema and data migrations. A released migration is never edited."""
