"""Job handlers that train runs and apply them."""
