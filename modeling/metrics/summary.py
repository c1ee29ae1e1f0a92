"""The mean and SD of a sample, with a bootstrap interval clustered by participant."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from modeling.metrics.bootstrap import Interval, compute_interval, resample_column_sums


@dataclass(frozen=True)
class Summary:
    """An undefined statistic is None, such as the SD of one value or the interval of one participant."""

    n: int
    participants: int
    mean: float | None
    sd: float | None
    ci: Interval | None


def summarise_values(
    values: Sequence[float], participants: Sequence[Hashable], *, intervals: bool = True
) -> Summary:
    """Compute the mean, sample SD and 95% percentile interval. `participants` is parallel to `values`."""
    if not values:
        return Summary(0, 0, None, None, None)
    totals = aggregate_by_participant(participants, values, np.ones(len(values)))
    has_interval = intervals and len(totals) > 1
    return Summary(
        n=len(values),
        participants=len(totals),
        mean=float(np.mean(values)),
        sd=float(np.std(values, ddof=1)) if len(values) > 1 else None,
        ci=_compute_mean_interval(tuple(map(tuple, totals.tolist()))) if has_interval else None,
    )


def aggregate_by_participant(
    participants: Sequence[Hashable], *columns: Sequence[float] | np.ndarray
) -> np.ndarray:
    """Sum each of `columns` by participant, and return an array of shape [participant, column]."""
    index_by_participant: dict[Hashable, int] = {}
    indices = [index_by_participant.setdefault(key, len(index_by_participant)) for key in participants]
    return np.column_stack([np.bincount(indices, column) for column in columns])


@lru_cache(maxsize=256)
def _compute_mean_interval(sums_and_counts: tuple[tuple[float, ...], ...]) -> Interval:
    sums, counts = resample_column_sums(sums_and_counts).T
    return compute_interval(sums / counts)
