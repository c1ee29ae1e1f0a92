"""Planning and storing imports."""
