"""Datasets, training runs, predictions and their evaluation."""
