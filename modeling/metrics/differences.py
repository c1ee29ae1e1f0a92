"""Differences between means, with bootstrap intervals clustered by participant."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from modeling.messages import _
from modeling.metrics.bootstrap import Interval, compute_interval, describe_small_sample, resample_column_sums
from modeling.metrics.summary import aggregate_by_participant, summarise_values


@dataclass(frozen=True, kw_only=True)
class Difference:
    """`value` is `mean_a - mean_b`. `reason` explains why `value` or `ci` is None."""

    value: float | None
    ci: Interval | None
    reason: str | None
    mean_a: float | None
    mean_b: float | None
    n_a: int
    n_b: int
    participants: int


def paired_difference(
    values_a: Sequence[float],
    values_b: Sequence[float],
    participants: Sequence[Hashable],
    *,
    intervals: bool = True,
) -> Difference:
    """Compute the mean difference of paired values, such as one rater's scores for two sources."""
    differences = [a - b for a, b in zip(values_a, values_b, strict=True)]
    ci = summarise_values(differences, participants, intervals=intervals).ci
    return _build_difference(np.array(values_a), np.array(values_b), ci, participants, intervals)


def group_difference(
    values: Sequence[float],
    in_group: Sequence[bool],
    participants: Sequence[Hashable],
    *,
    intervals: bool = True,
) -> Difference:
    """Compute the mean where `in_group` is true (a) minus the mean where it is false (b).

    A participant may have values in both groups.
    """
    scores, mask = np.array(values, dtype=float), np.array(in_group, dtype=bool)
    totals = aggregate_by_participant(participants, scores * mask, mask, scores * ~mask, ~mask)
    ci = None
    if intervals and np.count_nonzero(totals[:, [1, 3]], axis=0).min() > 1:
        sum_a, count_a, sum_b, count_b = resample_column_sums(totals).T
        with np.errstate(invalid="ignore"):  # a group may be empty in a resample
            ci = compute_interval(sum_a / count_a - sum_b / count_b)
    return _build_difference(scores[mask], scores[~mask], ci, participants, intervals)


def _build_difference(
    values_a: np.ndarray,
    values_b: np.ndarray,
    ci: Interval | None,
    participants: Sequence[Hashable],
    intervals: bool,
) -> Difference:
    mean_a, mean_b = (float(values.mean()) if len(values) else None for values in (values_a, values_b))
    reason: str | None
    if mean_a is None or mean_b is None:
        value, reason = None, _("One side of the comparison has no values.")
    else:
        value, reason = mean_a - mean_b, describe_small_sample() if intervals and not ci else None
    return Difference(
        value=value,
        ci=ci,
        reason=reason,
        mean_a=mean_a,
        mean_b=mean_b,
        n_a=len(values_a),
        n_b=len(values_b),
        participants=len(set(participants)),
    )
