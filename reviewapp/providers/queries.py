"""Outbound data permissions."""

from collections.abc import Iterable

from reviewapp.models import Permission


def get_allowed_hosts(corpus_ids: Iterable[int]) -> set[str]:
    """Return the hosts that are allowed for every corpus in `corpus_ids`."""
    host_sets = [
        set(Permission.objects.filter(corpus=pk).values_list("host", flat=True)) for pk in set(corpus_ids)
    ]
    return set.intersection(*host_sets) if host_sets else set()
