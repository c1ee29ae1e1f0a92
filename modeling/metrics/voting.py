"""Hard voting over the tasks of a visit."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from modeling.errors import InvalidInputError
from modeling.grouping import group_by
from modeling.messages import _
from modeling.metrics.predictions import LabeledPrediction, split_by_seed

# The paper's tie-breaking order. Other tasks follow, sorted by code.
TASK_ORDER = ("AFT", "FPD", "CTD", "PR")


def majority(labels: Mapping[str, str | Sequence[str | None] | None]) -> str | None:
    """Return the class with the most votes. `labels` maps each task to one label, or to one per recording.

    A task has one vote regardless of its number of recordings. A task without a label abstains.
    """
    tasks = [task for task in TASK_ORDER if task in labels] + sorted(labels.keys() - set(TASK_ORDER))
    task_labels = (labels[task] for task in tasks)
    return _find_mode(value if isinstance(value, str) else _find_mode(value or ()) for value in task_labels)


def vote(predictions: Iterable[LabeledPrediction]) -> list[LabeledPrediction]:
    """Return one prediction per method, visit and seed, with no task, recording or probabilities."""
    return [
        _aggregate_visit(visit_rows)
        for rows in group_by(predictions, lambda row: (row.method, row.corpus)).values()
        for run in split_by_seed(rows).values()
        for visit_rows in group_by(run, lambda row: (row.participant, row.visit)).values()
    ]


def pooled(predictions: Iterable[LabeledPrediction]) -> list[LabeledPrediction]:
    """Pool corpora for the class-wise metrics: by vote if a corpus has several tasks, else by recording."""
    return [
        prediction
        for rows in group_by(predictions, lambda row: row.corpus).values()
        for prediction in (vote(rows) if len({row.task for row in rows}) > 1 else rows)
    ]


def _aggregate_visit(rows: list[LabeledPrediction]) -> LabeledPrediction:
    if len({row.label for row in rows}) > 1:
        raise InvalidInputError(
            _("Participant %(code)s has two labels at one visit.") % {"code": rows[0].participant}
        )
    by_task = group_by(rows, lambda row: row.task)
    predicted = majority({task: [row.predicted for row in task_rows] for task, task_rows in by_task.items()})
    return replace(rows[0], task="", recording="", predicted=predicted, probabilities=None)


def _find_mode(labels: Iterable[str | None]) -> str | None:
    """Return the most frequent label other than None. A tie goes to the first that occurs."""
    counts = Counter(filter(None, labels))
    return max(counts, key=counts.__getitem__, default=None)
