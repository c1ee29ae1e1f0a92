"""Trained baselines for comparison with the speech LLM."""
