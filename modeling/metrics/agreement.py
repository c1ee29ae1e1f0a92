"""Inter-rater agreement on an ordinal scale. Any rater may skip any item."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from modeling.errors import InvalidInputError
from modeling.messages import _
from modeling.metrics.bootstrap import Estimate, compute_interval, describe_small_sample, draw_resamples

# Lower than the bootstrap's default, because agreement is computed during a page request.
RESAMPLE_COUNT = 2_000

Rating = tuple[Hashable, Hashable, int]  # item, rater, score
ItemScores = tuple[int, ...]


@dataclass(frozen=True)
class Agreement:
    alpha_ordinal: Estimate
    ac2_quadratic: Estimate
    # The fraction of an item's rater pairs with equal scores, averaged over items. Range: 0 to 1.
    percent_agreement: Estimate
    ratings: int
    raters: int
    items: int
    # The number of items with at least two ratings.
    shared_items: int


def agreement(
    ratings: Iterable[Rating],
    scale: range,
    participants: Mapping[Any, Hashable] | None = None,
    *,
    intervals: bool = True,
) -> Agreement:
    """Compute Krippendorff's ordinal alpha, Gwet's quadratic AC2 and percent agreement.

    `scale` contains every level, including unused ones. `participants` maps each item to the participant
    that the bootstrap resamples; without it, the bootstrap resamples items.
    """
    scores_by_item = _group_by_item(ratings, scale)
    clusters: dict[Hashable, list[ItemScores]] = {}
    for item, scores in scores_by_item.items():
        cluster_key = participants[item] if participants else item
        clusters.setdefault(cluster_key, []).append(tuple(sorted(scores.values())))
    shared_item_count = sum(len(scores) > 1 for scores in scores_by_item.values())
    if shared_item_count:
        alpha, ac2, percent_agreement = _estimate_coefficients(list(clusters.values()), scale, intervals)
    else:
        alpha = ac2 = percent_agreement = Estimate(reason=_("No item was scored by two raters."))
    return Agreement(
        alpha,
        ac2,
        percent_agreement,
        ratings=sum(map(len, scores_by_item.values())),
        raters=len({rater for scores in scores_by_item.values() for rater in scores}),
        items=len(scores_by_item),
        shared_items=shared_item_count,
    )


def _group_by_item(ratings: Iterable[Rating], scale: range) -> dict[Hashable, dict[Hashable, int]]:
    """Return {item: {rater: score}}, rejecting duplicate ratings and scores outside `scale`."""
    scores_by_item: dict[Hashable, dict[Hashable, int]] = {}
    for item, rater, score in ratings:
        scores = scores_by_item.setdefault(item, {})
        if rater in scores or score not in scale:
            raise InvalidInputError(
                _("Rater %(rater)s must give item %(item)s one score, from %(low)d to %(high)d.")
                % {"rater": rater, "item": item, "low": scale[0], "high": scale[-1]}
            )
        scores[rater] = score
    return scores_by_item


def _estimate_coefficients(clusters: list[list[ItemScores]], scale: range, intervals: bool) -> list[Estimate]:
    # Clusters with equal scores are interchangeable, so each distinct cluster is evaluated once.
    distinct_clusters, frequencies = zip(
        *sorted(Counter(tuple(sorted(cluster)) for cluster in clusters).items()), strict=True
    )
    cluster_indices = np.repeat(np.arange(len(distinct_clusters)), list(map(len, distinct_clusters)))
    level_counts = [
        [scores.count(level) for level in scale] for cluster in distinct_clusters for scores in cluster
    ]
    compute_coefficients = _WeightedCoefficients(np.array(level_counts, dtype=float))
    values = compute_coefficients(np.array([frequencies])[:, cluster_indices])[0]
    replicates = None
    if intervals and sum(any(len(scores) > 1 for scores in cluster) for cluster in clusters) > 1:
        batches = draw_resamples(frequencies, resample_count=RESAMPLE_COUNT)
        replicates = np.concatenate(
            [compute_coefficients(batch[:, cluster_indices].astype(float)) for batch in batches]
        ).T

    def build_estimate(index: int) -> Estimate:
        if np.isnan(values[index]):
            return Estimate(reason=_("Alpha is undefined when all the scores are the same."))
        if replicates is None:
            return Estimate(float(values[index]), reason=describe_small_sample() if intervals else None)
        return Estimate(float(values[index]), compute_interval(replicates[index]))

    return [build_estimate(index) for index in range(len(values))]


class _WeightedCoefficients:
    """Alpha, AC2 and percent agreement as functions of the items' frequency weights."""

    def __init__(self, level_counts: np.ndarray) -> None:
        """Precompute each item's terms from `level_counts`, the number of raters by [item, level]."""
        levels = np.linspace(0, 1, level_counts.shape[1])
        quadratic_weights = 1 - np.subtract.outer(levels, levels) ** 2
        rater_counts = level_counts.sum(1, keepdims=True)
        peer_counts = np.maximum(rater_counts - 1, 1)
        pair_counts = rater_counts * peer_counts
        pairable_counts = level_counts * (rater_counts > 1)
        self.chance_factor = quadratic_weights.sum() / (len(levels) * (len(levels) - 1))
        self.scaled_counts = np.ascontiguousarray((pairable_counts / np.sqrt(peer_counts)).T)
        self.item_terms = np.hstack(
            [
                rater_counts > 1,
                (pairable_counts * (level_counts - 1)).sum(1, keepdims=True) / pair_counts,
                (pairable_counts * (level_counts @ quadratic_weights - 1)).sum(1, keepdims=True)
                / pair_counts,
                level_counts / rater_counts,
                pairable_counts,
                pairable_counts * rater_counts / peer_counts,
            ]
        )

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        """Map `weights` of shape [resample, item] to values of shape [resample, 3], NaN if undefined."""
        sums = weights @ self.item_terms
        shared_item_counts, exact_agreement, weighted_agreement = sums[:, :3].T
        proportions, level_totals, within_item_totals = np.hsplit(sums[:, 3:], 3)
        with np.errstate(invalid="ignore", divide="ignore"):
            # Gwet's chance agreement uses every item, including those with one rating.
            proportions = proportions / proportions.sum(1, keepdims=True)
            chance_agreement = self.chance_factor * (proportions * (1 - proportions)).sum(1)
            ac2 = (weighted_agreement / shared_item_counts - chance_agreement) / (1 - chance_agreement)
            alpha = self._compute_alpha(weights, level_totals, within_item_totals)
            return np.column_stack([alpha, ac2, exact_agreement / shared_item_counts])

    def _compute_alpha(
        self, weights: np.ndarray, level_totals: np.ndarray, within_item_totals: np.ndarray
    ) -> np.ndarray:
        """Compute alpha from two variances: the ordinal distance is the squared difference of mid-ranks."""
        rating_counts = level_totals.sum(1)
        centred_ranks = level_totals.cumsum(1) - level_totals / 2 - rating_counts[:, None] / 2
        rank_sums = centred_ranks @ self.scaled_counts
        observed = (within_item_totals * centred_ranks**2).sum(1) - np.einsum(
            "ri,ri,ri->r", weights, rank_sums, rank_sums
        )
        expected = (level_totals * centred_ranks**2).sum(1) * rating_counts / (rating_counts - 1)
        return 1 - observed / expected
