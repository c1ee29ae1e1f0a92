"""The test suite and its shared helpers."""
