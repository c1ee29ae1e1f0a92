from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection


@contextmanager
def open_read_snapshot() -> Iterator[None]:
    """Make every query in the block read one snapshot. Unlike `atomic`, this does not block writers."""
    if connection.in_atomic_block:  # The write lock is held, so no other connection can commit.
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("BEGIN" if connection.vendor == "sqlite" else "BEGIN ISOLATION LEVEL REPEATABLE READ")
        try:
            yield
        finally:
            cursor.execute("COMMIT")  # ROLLBACK would invalidate open cursors.
