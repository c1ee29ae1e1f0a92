"""Django's PostgreSQL backend, with SQLite's semantics: one writer at a time, and no column length limits."""
