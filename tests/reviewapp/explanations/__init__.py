"""Tests of `reviewapp.explanations`."""
