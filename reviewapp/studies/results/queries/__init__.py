"""Read-only queries for a study's statistics and exports."""
