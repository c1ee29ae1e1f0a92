"""Tests of `reviewapp.redecoding`."""
