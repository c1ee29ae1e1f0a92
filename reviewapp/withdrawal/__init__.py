"""Erasure of a participant's data."""
