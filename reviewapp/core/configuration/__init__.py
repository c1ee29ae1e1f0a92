"""Functions that `settings` calls. They must not import Django."""
