"""Parsers that turn input files into a manifest. They do not write to the database."""
