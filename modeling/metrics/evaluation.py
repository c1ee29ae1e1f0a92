"""Accuracy and AUROC of one method on one condition, over seeds, with the paper's bootstrap intervals."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from modeling.grouping import group_by
from modeling.messages import _
from modeling.metrics.bootstrap import (
    RESAMPLE_COUNT,
    Interval,
    compute_interval,
    describe_small_sample,
    draw_resamples,
)
from modeling.metrics.classification import WeightedAuroc
from modeling.metrics.predictions import LabeledPrediction, split_by_seed


@dataclass(frozen=True)
class SeedSummary:
    """One metric over seeds. `reason` explains the first of `mean`, `ci` and `sd` that is None."""

    mean: float | None = None
    sd: float | None = None
    ci: Interval | None = None
    per_seed: dict[int, float] = field(default_factory=dict)
    reason: str | None = None


@dataclass(frozen=True)
class Evaluation:
    accuracy: SeedSummary
    auroc: SeedSummary
    participants: int = 0
    # The number of recordings in one run, or of visits after voting.
    recordings: int = 0
    seeds: tuple[int, ...] = ()
    # The number of predictions without a predicted class, summed over seeds.
    unanswered: int = 0

    @classmethod
    def build_undefined(cls, reason: str) -> "Evaluation":
        return cls(SeedSummary(reason=reason), SeedSummary(reason=reason))


def evaluate(predictions: Iterable[LabeledPrediction], *, resample_count: int = RESAMPLE_COUNT) -> Evaluation:
    """Compute accuracy and AUROC for each seed, and their means, SDs and bootstrap intervals."""
    runs = split_by_seed(predictions)
    if not runs:
        return Evaluation.build_undefined(_("There are no predictions."))
    first_run = next(iter(runs.values()))
    return Evaluation(
        accuracy=_evaluate_accuracy(runs, first_run, resample_count),
        auroc=_evaluate_auroc(runs, first_run, resample_count),
        participants=len({row.participant_key for row in first_run}),
        recordings=len(first_run),
        seeds=tuple(runs),
        unanswered=sum(row.predicted is None for run in runs.values() for row in run),
    )


def resample_participants(
    run: Sequence[LabeledPrediction], *, within_class: bool, resample_count: int
) -> Iterator[np.ndarray]:
    """Resample participants, and yield batches of draw counts with shape [recording, resample]."""
    strata = _build_strata(run, within_class)
    index_by_participant = {key: index for index, key in enumerate(chain.from_iterable(strata))}
    participant_indices = np.array([index_by_participant[row.participant_key] for row in run])
    for batch in draw_resamples(*([1] * len(stratum) for stratum in strata), resample_count=resample_count):
        yield batch.T[participant_indices]


def _build_strata(run: Sequence[LabeledPrediction], within_class: bool) -> list[list[tuple[str, str]]]:
    """Group participant keys by their set of labels if `within_class`, or else return one stratum.

    Grouping by set keeps a participant with two labels in one stratum, and every class in every resample.
    """
    rows_by_participant = group_by(run, lambda row: row.participant_key)
    strata = group_by(
        rows_by_participant,
        lambda key: frozenset(row.label for row in rows_by_participant[key] if within_class),
    )
    return list(strata.values())


def _evaluate_accuracy(
    runs: dict[int, list[LabeledPrediction]], first_run: list[LabeledPrediction], resample_count: int
) -> SeedSummary:
    is_correct = np.array([[row.correct for row in run] for run in runs.values()])
    ci = None
    if len({row.participant_key for row in first_run}) > 1:
        batches = resample_participants(first_run, within_class=False, resample_count=resample_count)
        mean_correct = is_correct.mean(0)
        ci = compute_interval(np.concatenate([mean_correct @ counts / counts.sum(0) for counts in batches]))
    return _summarise_seeds(runs, is_correct.mean(1), ci)


def _evaluate_auroc(
    runs: dict[int, list[LabeledPrediction]], first_run: list[LabeledPrediction], resample_count: int
) -> SeedSummary:
    classes = dict.fromkeys(label for row in first_run for label in (*row.classes, row.label))
    probabilities = [[row.probabilities or {} for row in run] for run in runs.values()]
    if not all(classes.keys() <= row.keys() for run in probabilities for row in run):
        return SeedSummary(reason=_("AUROC needs a probability for every class in every prediction."))
    labels = np.array([row.label for row in first_run])
    if missing_classes := [label for label in classes if label not in labels]:
        reason = _("AUROC needs every class, and no recording is labelled %(labels)s.")
        return SeedSummary(reason=reason % {"labels": ", ".join(missing_classes)})
    scorers = [
        WeightedAuroc(labels, {label: np.array([row[label] for row in run]) for label in classes})
        for run in probabilities
    ]
    ci = None
    if max(map(len, _build_strata(first_run, within_class=True))) > 1:
        batches = resample_participants(first_run, within_class=True, resample_count=resample_count)
        ci = compute_interval(
            np.concatenate([np.mean([scorer(counts) for scorer in scorers], 0) for counts in batches])
        )
    values = np.concatenate([scorer(np.ones((len(first_run), 1), int)) for scorer in scorers])
    return _summarise_seeds(runs, values, ci)


def _summarise_seeds(seeds: Iterable[int], values: np.ndarray, ci: Interval | None) -> SeedSummary:
    sd = float(values.std(ddof=1)) if len(values) > 1 else None
    reason = None
    if ci is None:
        reason = describe_small_sample()
    elif sd is None:
        reason = _("One seed gives no standard deviation.")
    return SeedSummary(float(values.mean()), sd, ci, dict(zip(seeds, values.tolist(), strict=True)), reason)
