"""Backup and restore of the database, recordings and runs."""
