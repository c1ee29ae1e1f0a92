"""Tests of `reviewapp.studies`."""
