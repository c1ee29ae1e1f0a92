"""Creation of runs, predictions and generation scores."""
