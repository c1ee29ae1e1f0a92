"""Tests of `reviewapp.core`."""
