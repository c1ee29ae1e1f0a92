"""Grouping of unsorted items. `itertools.groupby` groups only consecutive ones."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable


def group_by[Item, Key: Hashable](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Group `items` by `key`, preserving their order. Looking up a missing key inserts an empty list."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
