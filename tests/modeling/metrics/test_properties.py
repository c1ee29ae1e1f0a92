"""Invariants of the statistics on arbitrary data, including small and unbalanced samples."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modeling.labels import CLASSES
from modeling.metrics.agreement import agreement
from modeling.metrics.evaluation import evaluate
from modeling.metrics.predictions import LabeledPrediction
from modeling.metrics.significance import apply_holm_correction, run_mcnemar_test, run_wilcoxon_test
from modeling.metrics.summary import summarise_values
from modeling.metrics.voting import majority
from tests.modeling.metrics.references import compute_mcnemar_p, compute_wilcoxon

quick_settings = settings(max_examples=40, deadline=None, derandomize=True)
IDS, LABELS, SCORES = st.integers(0, 4), st.sampled_from(CLASSES), st.integers(1, 5)


@quick_settings
@given(st.lists(st.tuples(IDS, LABELS, st.tuples(SCORES, SCORES, SCORES)), min_size=1), st.randoms())
def test_metrics_are_bounded_and_order_independent(rows, rng):
    predictions = [
        LabeledPrediction(
            participant=str(participant),
            recording=str(index),
            seed=42,
            label=label,
            predicted=CLASSES[weights.index(max(weights))],
            probabilities={
                name: weight / sum(weights) for name, weight in zip(CLASSES, weights, strict=True)
            },
        )
        for index, (participant, label, weights) in enumerate(rows)
    ]
    result = evaluate(predictions, resample_count=50)
    assert result == evaluate(rng.sample(predictions, len(rows)), resample_count=50)
    assert result.accuracy.mean == pytest.approx(sum(row.correct for row in predictions) / len(rows))
    for metric in (result.accuracy, result.auroc):
        assert metric.reason if metric.mean is None else 0 <= metric.mean <= 1
        assert metric.ci is None or 0 <= metric.ci[0] <= metric.ci[1] <= 1


@quick_settings
@given(st.lists(st.tuples(SCORES, IDS), min_size=1))
def test_interval_is_within_score_range(rows):
    values, participants = zip(*rows, strict=True)
    interval = summarise_values(values, participants).ci
    assert (interval is None) == (len(set(participants)) == 1)
    assert interval is None or min(values) <= interval[0] <= interval[1] <= max(values)


@quick_settings
@given(st.dictionaries(st.tuples(IDS, st.sampled_from("abc")), SCORES, min_size=1))
def test_agreement_is_bounded_and_symmetric(scores):
    on_scale = agreement([(*key, score) for key, score in scores.items()], range(1, 6))
    on_reversed_scale = agreement([(*key, 6 - score) for key, score in scores.items()], range(1, 6))
    for name in ("alpha_ordinal", "ac2_quadratic", "percent_agreement"):
        estimate = getattr(on_scale, name)
        assert estimate.value == pytest.approx(getattr(on_reversed_scale, name).value, abs=1e-9)
        assert estimate.reason if estimate.value is None else estimate.value <= 1 + 1e-9


@quick_settings
@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_is_monotonic_and_below_bonferroni(p_values):
    pairs = sorted(zip(p_values, apply_holm_correction(p_values), strict=True))
    assert all(raw <= adjusted <= min(1, raw * len(p_values)) for raw, adjusted in pairs)
    assert [adjusted for _raw, adjusted in pairs] == sorted(apply_holm_correction(p_values))


@pytest.mark.slow
@quick_settings
@given(st.integers(0, 2000), st.integers(1, 2000))
def test_mcnemar_matches_binomial_sum(first_count, second_count):
    expected = compute_mcnemar_p(first_count, second_count)
    assert run_mcnemar_test(first_count, second_count).p == pytest.approx(expected)


@quick_settings
@given(st.lists(st.integers(-4, 4), min_size=1, max_size=20).filter(any))
def test_wilcoxon_with_ties_and_zeros(differences):
    result = run_wilcoxon_test(differences)
    assert (result.statistic, result.p) == pytest.approx(compute_wilcoxon(differences))


@quick_settings
@given(st.dictionaries(st.sampled_from(["AFT", "CTD", "FPD", "PR"]), LABELS, min_size=1))
def test_majority_is_an_order_independent_mode(labels_by_task):
    predicted, votes = majority(labels_by_task), list(labels_by_task.values())
    assert votes.count(predicted) == max(map(votes.count, CLASSES))
    assert predicted == majority(dict(reversed(labels_by_task.items())))
