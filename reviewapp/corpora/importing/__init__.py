"""Import of manifests, archives and challenge releases."""
