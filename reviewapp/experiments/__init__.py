"""Experiment plans, their runs and their reports."""
