"""Accuracy and AUROC as the paper defines them. An undefined metric is None, never 0."""

from collections.abc import Mapping, Sequence

import numpy as np

from modeling.labels import BINARY, CLASSES


def compute_accuracy(labels: Sequence[str], predicted_labels: Sequence[str | None]) -> float | None:
    """Return the fraction of correct predictions. A prediction of None is incorrect."""
    matches = [label == predicted for label, predicted in zip(labels, predicted_labels, strict=True)]
    return sum(matches) / len(matches) if matches else None


def compute_auroc(
    labels: Sequence[str],
    probabilities: Sequence[Mapping[str, float] | None],
    classes: Sequence[str] = CLASSES,
) -> float | None:
    """Return binary AUROC with AD as the positive class, or one-vs-rest AUROC weighted by class size.

    Return None unless `labels` contains exactly `classes` and every row has a probability for each class.
    """
    rows = [row for row in probabilities if row and all(label in row for label in classes)]
    if set(labels) != set(classes) or len(rows) != len(labels):
        return None
    scores = {label: np.array([row[label] for row in rows]) for label in classes}
    return float(WeightedAuroc(np.array(labels), scores)(np.ones((len(labels), 1), int))[0])


class WeightedAuroc:
    """AUROC as a function of the recordings' frequency weights. Scores are sorted once for all resamples."""

    def __init__(self, labels: np.ndarray, scores_by_class: Mapping[str, np.ndarray]) -> None:
        self.rankings = []
        for label in ["AD"] if set(scores_by_class) == set(BINARY) else scores_by_class:
            scores, is_positive = scores_by_class[label], labels == label
            negative_indices = np.flatnonzero(~is_positive)[np.argsort(scores[~is_positive])]
            tie_starts = np.searchsorted(scores[negative_indices], scores[is_positive], side="left")
            tie_ends = np.searchsorted(scores[negative_indices], scores[is_positive], side="right")
            self.rankings.append((np.flatnonzero(is_positive), negative_indices, tie_starts, tie_ends))

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        """Map integer `counts` of shape [recording, resample] to AUROC values of shape [resample]."""
        weighted_areas, positive_counts = np.zeros((2, counts.shape[1]))
        for positive_indices, negative_indices, tie_starts, tie_ends in self.rankings:
            cumulative = np.zeros((len(negative_indices) + 1, counts.shape[1]), counts.dtype)
            np.cumsum(counts[negative_indices], 0, counts.dtype, cumulative[1:])
            weights = counts[positive_indices]
            # Mann-Whitney U: a positive counts 1 for each negative with a lower score and 0.5 for each tie.
            u_statistics = (
                np.einsum("pr,pr->r", weights, cumulative[tie_starts] + cumulative[tie_ends], dtype=np.int64)
                / 2
            )
            weighted_areas += u_statistics / cumulative[-1]
            positive_counts += weights.sum(0)
        return weighted_areas / positive_counts
