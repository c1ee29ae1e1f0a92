"""Tests of `reviewapp.training`."""
