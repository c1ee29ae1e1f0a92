"""Tests of `reviewapp.experiments`."""
