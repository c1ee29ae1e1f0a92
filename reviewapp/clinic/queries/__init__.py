"""Read-only views of the collection protocol and of screening results."""
