"""Tests of `reviewapp.jobs`."""
