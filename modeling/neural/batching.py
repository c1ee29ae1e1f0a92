"""Group items into batches under a limit on positions."""

from collections.abc import Callable, Iterable, Iterator


def iter_padded_batches[T](
    items: Iterable[T], get_length: Callable[[T], int], max_positions: int
) -> Iterator[list[T]]:
    """Yield batches of at most `max_positions` after padding, longest first. A longer item is a batch."""
    remaining = sorted(items, key=get_length, reverse=True)
    while remaining:
        batch_size = max(1, max_positions // get_length(remaining[0]))
        yield remaining[:batch_size]
        remaining = remaining[batch_size:]


def iter_packed_batches[T](
    items: Iterable[T], get_length: Callable[[T], int], max_positions: int
) -> Iterator[list[T]]:
    """Yield batches whose lengths sum to at most `max_positions`. A longer item is a batch."""
    batch: list[T] = []
    for item in sorted(items, key=get_length, reverse=True):
        if batch and sum(map(get_length, [*batch, item])) > max_positions:
            yield batch
            batch = []
        batch.append(item)
    if batch:
        yield batch
