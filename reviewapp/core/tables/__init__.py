"""Readers and writers for CSV, XLSX and JSON Lines tables."""
