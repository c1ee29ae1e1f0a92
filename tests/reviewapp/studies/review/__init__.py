"""Tests of `reviewapp.studies.review`."""
