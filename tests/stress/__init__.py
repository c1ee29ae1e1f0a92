"""Fault injection, load and fuzz tests."""
