"""Tests of `reviewapp.demo`."""
