"""Split a large write into short transactions, so that raters' submissions can run between them."""

from collections.abc import Callable, Iterable, Sequence
from itertools import batched

from reviewapp.core.db.write_lock import commit_and_pause

BATCH_SIZE = 1000


def write_in_batches[Item](items: Iterable[Item], write_batch: Callable[[Sequence[Item]], object]) -> None:
    """Call `write_batch` in one transaction per batch. It must recheck the rows that `items` refer to."""
    for batch in batched(items, BATCH_SIZE, strict=False):
        with commit_and_pause():
            write_batch(batch)
