"""Tests of `reviewapp`."""
