"""A disk cache for results that take seconds to compute, keyed by a digest of their inputs and the code.

Entries survive a restart, and workers share them with the web process. They must not contain a participant's
words, because a withdrawal does not search the cache.
"""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.core.cache import cache

import modeling
import reviewapp


class CachedResult[Value]:
    """The result of `compute()`. `repr(inputs)` must change whenever the result would change."""

    def __init__(self, name: str, inputs: object, compute: Callable[[], Value]) -> None:
        self.name, self.compute = name, compute
        # The key includes the code's digest, so an entry that another release pickled is never loaded.
        self.key = hashlib.sha256(repr((_hash_source_code(), name, inputs)).encode()).hexdigest()

    def get(self) -> Value | None:
        """Return the cached result, or None on a cache miss."""
        return _read_entry(self.key)

    def get_or_compute(self) -> Value:
        """Return the result. On a cache miss, compute it and replace the previous entry for `name`."""
        if (value := self.get()) is None:
            value = self.compute()
            with suppress(OSError):  # If the disk is full, the next request computes the result again.
                cache.delete(_read_entry(self.name) or "")
                cache.set_many({self.name: self.key, self.key: value})
        return value


def clear_result_cache(*, plan: object = None, **_signal_arguments: object) -> None:
    """Clear the cache if `migrate` applied a `plan`, because a new database reuses primary keys."""
    if plan:
        cache.clear()


def _read_entry(key: str) -> Any:
    # A power failure can corrupt a cache file, and unpickling it can raise any exception.
    with suppress(Exception):
        return cache.get(key)
    return None


@functools.cache
def _hash_source_code() -> bytes:
    """Return a digest of the code and translations, since an upgrade may change a formula or a message."""
    roots = [Path(package.__path__[0]) for package in (modeling, reviewapp)]
    paths = sorted(path for root in roots for path in root.rglob("*") if path.suffix in (".py", ".mo"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).digest()
