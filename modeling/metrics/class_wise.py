"""The confusion matrix and one-vs-rest metrics."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from modeling.labels import CLASSES
from modeling.messages import _
from modeling.metrics.predictions import LabeledPrediction


@dataclass(frozen=True)
class ClassMetrics:
    f1: float | None
    sensitivity: float | None
    specificity: float | None
    # The number of predictions whose true label is this class.
    support: int
    reason: str | None


@dataclass(frozen=True)
class ClassWiseMetrics:
    classes: tuple[str, ...]
    by_class: dict[str, ClassMetrics]
    # Indexed by [true class][predicted class]. The last column counts missing predictions.
    confusion: list[list[int]]


def class_wise(predictions: Sequence[LabeledPrediction]) -> ClassWiseMetrics:
    """Compute the metrics over all `predictions` pooled. The paper passes only the seed-42 run."""
    used_labels = {label for row in predictions for label in (*row.classes, row.label, row.predicted)}
    classes = tuple(label for label in CLASSES if label in used_labels)
    pair_counts = Counter((row.label, row.predicted) for row in predictions)
    confusion = [[pair_counts[label, predicted] for predicted in (*classes, None)] for label in classes]
    by_class = {}
    for index, label in enumerate(classes):
        true_positives, support = confusion[index][index], sum(confusion[index])
        predicted_count, negatives = sum(row[index] for row in confusion), len(predictions) - support
        reason = _("These metrics require cases both in and outside class %(label)s.") % {"label": label}
        by_class[label] = ClassMetrics(
            f1=2 * true_positives / (support + predicted_count) if support + predicted_count else None,
            sensitivity=true_positives / support if support else None,
            specificity=(negatives - predicted_count + true_positives) / negatives if negatives else None,
            support=support,
            reason=None if support and negatives else reason,
        )
    return ClassWiseMetrics(classes, by_class, confusion)
