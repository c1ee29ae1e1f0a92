"""Datasets, test metrics and exports of runs."""
