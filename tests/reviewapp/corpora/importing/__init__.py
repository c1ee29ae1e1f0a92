"""Tests of `reviewapp.corpora.importing`."""
