"""The status page and deployment checks."""
