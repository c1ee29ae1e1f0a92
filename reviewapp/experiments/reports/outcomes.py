"""The test predictions of an experiment's runs, by method and condition."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from django.db.models import Count, F, Max, Q, QuerySet
from django.urls import reverse
from django.utils.translation import gettext as _

from modeling.grouping import group_by
from modeling.metrics.predictions import PAPER_SEED, LabeledPrediction
from modeling.metrics.voting import pooled
from reviewapp.models import (
    Cell,
    Corpus,
    Experiment,
    Job,
    Prediction,
    Recording,
    Run,
    RunRecording,
    SpeechTask,
    Split,
)
from reviewapp.models.common import PROBABILITY_FIELDS, map_probabilities
from reviewapp.training.queries.data_warnings import (
    count_data_issues,
)
from reviewapp.training.queries.datasets import CorpusSubset, select_subset_recordings

Condition = tuple[Corpus, SpeechTask]
PredictionRows = dict[tuple[int, str, str], list[tuple]]  # Keyed by run id, corpus name and task code.


def get_method_name(method: str) -> str:
    names = {
        **dict(Run.Method.choices),
        "text": _("Text-only LLM"),
        "multi-task": _("Multi-task"),
        "classification": _("Classification only"),
        "generation": _("Generation only"),
        "separate": _("Separate training"),
        "joint": _("Joint training"),
    }
    return str(names.get(method, method))


class Outcomes:
    """A method has predictions in a condition only when the run of each seed is done and has output."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        cells = experiment.cells.select_related("corpus", "task", "run__job")
        self.cells = group_by(
            cells.defer("run__job__log", "run__history"), lambda cell: (cell.method, (cell.corpus, cell.task))
        )
        self.methods = list(dict.fromkeys(method for method, _condition in self.cells))
        self.conditions = list(dict.fromkeys(condition for _method, condition in self.cells))

    def is_finished(self, method: str, condition: Condition) -> bool:
        return all(cell.run.job.state == Job.State.DONE for cell in self.cells[method, condition])

    def get_unavailable_reason(self, method: str, conditions: Sequence[Condition]) -> str:
        """Return why `method` has no metrics for `conditions`, or "" if it has."""
        if not all(self.is_finished(method, condition) for condition in conditions):
            return _("Some of its runs have not finished.")
        cells = (cell for condition in conditions for cell in self.cells[method, condition])
        # An accuracy of 0 would describe the failure and not the model.
        if any((cell.run_id, cell.corpus_id, cell.task_id) in self._failed_cell_keys for cell in cells):
            return _("In one of its runs, every prediction for a task failed with an error.")
        return ""

    def get_condition_name(self, condition: Condition) -> str:
        corpus, task = condition
        held_out = any(cell.held_out for method in self.methods for cell in self.cells[method, condition])
        return (
            corpus.name if task.code == SpeechTask.UNSPECIFIED else f"{corpus} {task.code}"
        ) + "*" * held_out

    def build_url(self, method: str, condition: Condition | None = None, **filters: str | int) -> str:
        condition_filters = {"corpus": condition[0].pk, "task": condition[1].pk} if condition else {}
        query = urlencode({"method": method, **condition_filters, **filters})
        return f"{reverse('experiment_recordings', args=[self.experiment.pk])}?{query}"

    def select_predictions(self) -> QuerySet[Prediction]:
        """Return each run's predictions for its own test split. A run may also have predicted others."""
        return Prediction.objects.filter(
            run__in=self.experiment.cells.values("run"),
            recording__uses__run=F("run"),
            recording__uses__split=Split.TEST,
        )

    @property
    def cache_inputs(self) -> tuple:
        """A value that changes with any prediction or label. Predictions are never updated in place."""
        predictions = Prediction.objects.filter(run__in=self.experiment.cells.values("run"))
        return (
            self.experiment.created_at,
            [self.is_finished(*key) for key in self.cells],
            predictions.aggregate(Count("pk"), Max("pk")),
            self._recordings,
            self.data_counts,
        )

    def get_labeled_predictions(
        self, method: str, conditions: Sequence[Condition]
    ) -> list[LabeledPrediction]:
        if self.get_unavailable_reason(method, conditions):
            return []
        cells = (cell for condition in conditions for cell in self.cells[method, condition])
        return [row for cell in cells for row in self._build_labeled_predictions(cell, self._rows_by_cell)]

    def get_paper_seed_predictions(self, method: str) -> list[LabeledPrediction]:
        """Return the pooled predictions of the `PAPER_SEED` runs, for the class-wise metrics."""
        if self.get_unavailable_reason(method, self.conditions):
            return []
        cells = [cell for condition in self.conditions for cell in self.cells[method, condition]]
        cells = [cell for cell in cells if cell.run.settings["seed"] == PAPER_SEED]
        rows_by_cell = self._load_rows(self.select_cell_predictions(cells))
        return pooled(row for cell in cells for row in self._build_labeled_predictions(cell, rows_by_cell))

    def select_cell_predictions(self, cells: Sequence[Cell]) -> QuerySet[Prediction]:
        cell_filter = Q(pk__in=[])
        for cell in cells:
            cell_filter |= Q(run=cell.run, recording__corpus=cell.corpus, recording__task=cell.task)
        return (
            self.select_predictions()
            .filter(cell_filter, run__in=[cell.run for cell in cells])
            .exclude(recording__in=self.select_trained_on())
        )

    def find_class_recordings(self, method: str, label: str, predicted: str | None) -> set[int]:
        """Return the ids of the recordings behind a class-wise metric, including those behind a vote."""
        keys = {
            (row.corpus, row.participant, row.visit, row.recording)
            for row in self.get_paper_seed_predictions(method)
            if row.label == label and predicted in (None, row.predicted or "none")
        }
        return {
            pk
            for pk, (corpus, _task, participant, visit, code, _label) in self._recordings.items()
            if not keys.isdisjoint((corpus, participant, visit, key) for key in ("", code))
        }

    def list_readers(self) -> list[str]:
        return sorted(
            set(self._select_labelled().exclude(reader="").values_list("reader", flat=True).distinct())
        )

    def select_trained_on(self) -> QuerySet[Prediction, Any]:
        """Return the ids of the test recordings that any run was trained on.

        They are excluded for every method, so that all methods are compared on the same recordings.
        """
        return self._select_labelled().filter(trained_on=True).values_list("recording", flat=True).distinct()

    @cached_property
    def trained_on_ids(self) -> set[int]:
        return set(self.select_trained_on())

    @cached_property
    def data_counts(self) -> dict[str, int]:
        subsets = [CorpusSubset(*condition) for condition in self.conditions]
        return count_data_issues(select_subset_recordings(subsets), self._first_runs)

    @cached_property
    def _first_runs(self) -> list[Run]:
        """The first run of each condition. All runs of a condition have the same test recordings."""
        return list(
            dict.fromkeys(self.cells[self.methods[0], condition][0].run for condition in self.conditions)
        )

    @cached_property
    def _failed_cell_keys(self) -> set[tuple[int, int, int]]:
        """The run, corpus and task ids of each cell in which every evaluated prediction has an error."""
        predictions = self._select_labelled().exclude(recording__in=self.select_trained_on())
        keys = predictions.values_list("run", "recording__corpus", "recording__task").distinct()
        failed_keys = set(keys.exclude(error=""))
        return failed_keys and failed_keys - set(keys.filter(error=""))

    def _select_labelled(self) -> QuerySet[Prediction]:
        return self.select_predictions().exclude(recording__visit__label="")

    @cached_property
    def _recordings(self) -> dict[int, tuple]:
        """The labelled test recordings by id, without those that a run was trained on."""
        test_ids = RunRecording.objects.filter(run__in=self._first_runs, split=Split.TEST).values("recording")
        labelled = Recording.objects.filter(pk__in=test_ids).exclude(visit__label="").order_by("pk")
        visit = ("visit__participant__code", "visit__code")
        rows = labelled.values_list("pk", "corpus__name", "task__code", *visit, "code", "visit__label")
        return {row[0]: row[1:] for row in rows if row[0] not in self.trained_on_ids}

    @cached_property
    def _rows_by_cell(self) -> PredictionRows:
        return self._load_rows(self.select_predictions())

    def _load_rows(self, predictions: QuerySet[Prediction]) -> PredictionRows:
        rows_by_cell = defaultdict(list)
        for row in predictions.order_by("pk").values_list("run", "recording", "label", *PROBABILITY_FIELDS):
            if recording := self._recordings.get(row[1]):
                rows_by_cell[row[0], recording[0], recording[1]].append((*recording[2:], row[2], row[3:]))
        return rows_by_cell

    def _build_labeled_predictions(self, cell: Cell, rows_by_cell: PredictionRows) -> list[LabeledPrediction]:
        corpus, task = cell.corpus.name, cell.task.code
        cell_fields = {
            "corpus": corpus,
            "task": task,
            "seed": cell.run.settings["seed"],
            "classes": cell.corpus.labels,
        }
        return [
            LabeledPrediction(
                **cell_fields,
                method=cell.method,
                participant=participant,
                visit=visit,
                recording=code,
                label=label,
                predicted=predicted or None,
                probabilities=map_probabilities(probabilities),
            )
            for participant, visit, code, label, predicted, probabilities in rows_by_cell[
                cell.run_id, corpus, task
            ]
        ]
