"""Performance measurements, run with `python -m benchmarks`."""
