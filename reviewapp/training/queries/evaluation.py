"""A run's metrics on its test split."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from modeling.grouping import group_by
from modeling.labels import CLASSES
from modeling.metrics.classification import compute_accuracy, compute_auroc
from reviewapp.models import Run, Split
from reviewapp.models.common import PROBABILITY_FIELDS, map_probabilities


class _TestRow(NamedTuple):
    corpus: str
    task: str
    classes: str
    truth: str
    label: str
    reader: str
    trained_on: bool
    error: str
    probabilities: dict[str, float] | None


def compute_test_metrics(run: Run) -> dict[str, Any]:
    """Return the metrics overall and by corpus and task. A prediction with no label counts as incorrect.

    Recordings that `run` was trained on are excluded, and counted in `trained_on`.
    """
    members = run.members.filter(split=Split.TEST).exclude(recording__visit__label="")
    rows = run.predictions.filter(recording__in=members.values("recording")).values_list(
        *(f"recording__{name}" for name in ("corpus__name", "task__code", "corpus__classes", "visit__label")),
        *("label", "reader", "trained_on", "error", *PROBABILITY_FIELDS),
    )
    test_rows = [_TestRow._make((*row[:8], map_probabilities(row[8:]))) for row in rows]
    if len(test_rows) < members.count():  # Metrics of an incomplete test split would be biased.
        test_rows = []
    conditions = group_by(test_rows, lambda row: (row.corpus, row.task))
    return _compute_metrics(test_rows) | {
        "conditions": [
            {"corpus": corpus, "task": task, **_compute_metrics(condition_rows)}
            for (corpus, task), condition_rows in sorted(conditions.items())
        ]
    }


def _compute_metrics(test_rows: Sequence[_TestRow]) -> dict[str, Any]:
    rows = [row for row in test_rows if not row.trained_on]
    truth = [row.truth for row in rows]
    declared = {label for row in rows for label in row.classes.split(",")}
    classes = [label for label in CLASSES if label in declared]
    # If every prediction failed, an accuracy of 0 would describe the failure and not the model.
    has_output = any(not row.error for row in rows)
    return {
        "recordings": len(rows),
        "accuracy": compute_accuracy(truth, [row.label for row in rows]) if has_output else None,
        "auroc": compute_auroc(truth, [row.probabilities for row in rows], classes) if has_output else None,
        "without_prediction": sum(not row.label for row in rows),
        "readers": sorted({row.reader for row in rows} - {""}),
        "trained_on": len(test_rows) - len(rows),
    }
