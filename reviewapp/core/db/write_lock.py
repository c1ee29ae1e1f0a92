"""Transactions for an operation that takes the write lock many times in succession."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction

# A writer that waits for SQLite's lock polls it at intervals of up to 0.1 s.
MAX_PAUSE_SECONDS = 0.15


@contextmanager
def commit_and_pause() -> Iterator[None]:
    """Run the block in a transaction, then sleep as long as it took, so that waiting writers get the lock."""
    with transaction.atomic():
        start = time.monotonic()
        yield
    time.sleep(min(time.monotonic() - start, MAX_PAUSE_SECONDS))
