"""Background jobs: their state, the handler registry and the runner."""
