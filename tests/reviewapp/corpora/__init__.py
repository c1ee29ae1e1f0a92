"""Tests of `reviewapp.corpora`."""
