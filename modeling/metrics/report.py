"""All of the paper's classification statistics for a set of predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

from modeling.errors import InvalidInputError
from modeling.grouping import group_by
from modeling.messages import _
from modeling.metrics.class_wise import ClassWiseMetrics, class_wise
from modeling.metrics.evaluation import Evaluation, evaluate
from modeling.metrics.predictions import PAPER_SEED, LabeledPrediction
from modeling.metrics.significance import Comparison, apply_holm_correction, compare
from modeling.metrics.voting import pooled, vote


@dataclass(frozen=True)
class Contrast:
    """The comparison of the primary method (`ours`) with one other method (`theirs`) on one condition."""

    condition: str
    ours: str
    theirs: str
    comparison: Comparison
    # Adjusted over all contrasts in the report.
    p_holm: float | None


@dataclass(frozen=True)
class Report:
    # Keyed by "method/corpus/task", with empty components omitted.
    tasks: dict[str, Evaluation]
    # The only entry of `votes`, or the only one with several tasks. Otherwise undefined.
    voting: Evaluation
    # Keyed by "method/corpus".
    votes: dict[str, Evaluation]
    # Keyed by method, for the methods that have a seed-42 run.
    class_wise: dict[str, ClassWiseMetrics]
    contrasts: list[Contrast]


def build_report(predictions: Sequence[LabeledPrediction], primary_method: str) -> Report:
    """Evaluate every method, and test `primary_method` against each of the others."""
    by_condition = group_by(predictions, lambda row: _join_key(row.method, row.corpus, row.task))
    by_corpus = group_by(predictions, lambda row: _join_key(row.method, row.corpus))
    tasks = {key: _evaluate_condition(key, rows) for key, rows in by_condition.items()}
    votes = {key: _evaluate_votes(rows) for key, rows in by_corpus.items()}
    multitask_keys = [key for key, rows in by_corpus.items() if len({row.task for row in rows}) > 1]
    voting_keys = multitask_keys or list(votes)
    ambiguous = Evaluation.build_undefined(
        _("Several methods or corpora have a vote. Each is reported separately.")
    )
    paper_runs = group_by((row for row in predictions if row.seed == PAPER_SEED), lambda row: row.method)
    return Report(
        tasks=tasks,
        voting=votes[voting_keys[0]] if len(voting_keys) == 1 else ambiguous,
        votes=votes,
        class_wise={method: class_wise(pooled(run)) for method, run in paper_runs.items()},
        contrasts=_compute_contrasts(predictions, primary_method),
    )


def _join_key(*components: str) -> str:
    return "/".join(filter(None, components))


def _evaluate_condition(key: str, predictions: list[LabeledPrediction]) -> Evaluation:
    try:
        return evaluate(predictions)
    except InvalidInputError as error:
        raise InvalidInputError(f"{key}: {error}") from None


def _evaluate_votes(predictions: list[LabeledPrediction]) -> Evaluation:
    try:
        return evaluate(vote(predictions))
    except InvalidInputError as error:
        # Tasks with different seeds cannot vote, but their separate evaluations remain valid.
        return Evaluation.build_undefined(str(error))


def _compute_contrasts(predictions: Sequence[LabeledPrediction], primary_method: str) -> list[Contrast]:
    comparisons = []
    for condition, rows in group_by(predictions, lambda row: _join_key(row.corpus, row.task)).items():
        by_method = group_by(rows, lambda row: row.method)
        if primary_rows := by_method.pop(primary_method, None):
            comparisons += [
                (condition, primary_method, method, compare(primary_rows, baseline_rows))
                for method, baseline_rows in by_method.items()
            ]
    adjusted_p_values = apply_holm_correction([comparison.p for *_names, comparison in comparisons])
    return [Contrast(*fields, p) for fields, p in zip(comparisons, adjusted_p_values, strict=True)]
