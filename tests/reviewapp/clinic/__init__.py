"""Tests of `reviewapp.clinic`."""
