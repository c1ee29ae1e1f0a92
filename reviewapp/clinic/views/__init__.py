"""Pages for participants, clinic staff and admins."""
