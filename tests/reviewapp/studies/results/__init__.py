"""Tests of `reviewapp.studies.results`."""
