"""Tests of `reviewapp.server`."""
