"""Statistics computed from ratings, predictions and texts."""
