"""Pages that start and show runs."""
