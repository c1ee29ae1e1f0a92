import json
import tracemalloc
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import accuracy_score, roc_auc_score

from benchmarks.bootstrap import make_predictions
from modeling.errors import InvalidInputError
from modeling.labels import BINARY, CLASSES
from modeling.metrics.evaluation import evaluate, resample_participants
from modeling.metrics.predictions import split_by_seed
from tests.modeling.metrics.factories import make_cohort, make_prediction


def compute_sklearn_accuracy(run):
    return accuracy_score([row.label for row in run], [row.predicted for row in run])


def compute_sklearn_auroc(run):
    class_indices = [row.classes.index(row.label) for row in run]
    scores = np.array([list(row.probabilities.values()) for row in run])
    if run[0].classes == BINARY:
        return roc_auc_score(class_indices, scores[:, 1])
    return roc_auc_score(class_indices, scores, multi_class="ovr", average="weighted")


def add_second_visits(rows):
    """Move each participant's third recording to a second visit labelled AD."""
    return [replace(row, visit="2", label="AD") if row.recording.endswith("-2") else row for row in rows]


COHORTS = {
    "three": make_cohort(),
    "two": make_cohort(classes=BINARY),
    "visits": add_second_visits(make_cohort()),
}


@pytest.mark.slow
@pytest.mark.parametrize("rows", COHORTS.values(), ids=COHORTS)
@pytest.mark.parametrize(
    ("metric", "reference"), [("accuracy", compute_sklearn_accuracy), ("auroc", compute_sklearn_auroc)]
)
def test_matches_scikit_learn_loop(rows, metric, reference):
    actual, runs = getattr(evaluate(rows, resample_count=40), metric), split_by_seed(rows)
    per_seed = {seed: reference([row for row in rows if row.seed == seed]) for seed in (1, 2, 42)}
    assert actual.per_seed == pytest.approx(per_seed)
    assert actual.mean == pytest.approx(np.mean([*per_seed.values()]))
    assert actual.sd == pytest.approx(stats.tstd([*per_seed.values()]))
    resamples = np.hstack(
        list(resample_participants(runs[1], within_class=metric == "auroc", resample_count=40))
    ).astype(int)
    means = [np.mean([reference(np.repeat(run, counts)) for run in runs.values()]) for counts in resamples.T]
    assert actual.ci == pytest.approx(np.percentile(means, [2.5, 97.5]))
    assert actual.reason is None


@pytest.mark.parametrize("within_class", [False, True])
def test_resampling_clusters_and_stratifies(within_class):
    run = split_by_seed(COHORTS["visits"])[42]
    resamples = np.hstack(list(resample_participants(run, within_class=within_class, resample_count=10_000)))
    assert resamples.shape == (len(run), 10_000)
    draw_counts, labels = {}, {}
    for row, counts in zip(run, resamples, strict=True):
        assert (draw_counts.setdefault(row.participant, counts) == counts).all()
        labels.setdefault(row.participant, set()).add(row.label)
    assert (sum(draw_counts.values()) == 24).all()
    assert resamples.mean(1) == pytest.approx(1, abs=0.05)
    for label in CLASSES:
        class_counts = [counts for participant, counts in draw_counts.items() if label in labels[participant]]
        assert (sum(class_counts) == len(class_counts)).all() == within_class


def test_accuracy_interval_is_binomial_despite_repeats():
    rows = [
        make_prediction(
            f"p{index}", "AD", "AD" if index < 70 else "HC", recording=f"{index}-{repeat}", seed=seed
        )
        for index in range(100)
        for repeat in range(3)
        for seed in range(5)
    ]
    expected = np.array(stats.binom.interval(0.95, 100, 0.7)) / 100
    assert evaluate(rows).accuracy.ci == pytest.approx(expected, abs=0.011)


def test_auroc_interval_matches_scipy_bootstrap():
    rows = [row for row in make_cohort(80, BINARY, seeds=[42]) if row.recording.endswith("-0")]
    scores = [[row.probabilities["AD"] for row in rows if row.label == label] for label in BINARY]

    def compute_area(negatives, positives, axis):
        pair_count = positives.shape[-1] * negatives.shape[-1]
        return stats.mannwhitneyu(positives, negatives, axis=axis).statistic / pair_count

    expected = stats.bootstrap(scores, compute_area, method="percentile", rng=0).confidence_interval
    assert evaluate(rows).auroc.ci == pytest.approx(tuple(expected), abs=0.008)


def test_row_order_has_no_effect():
    assert evaluate(make_cohort()[::-1]) == evaluate(make_cohort())


def test_participant_codes_are_scoped_by_corpus():
    assert evaluate([make_prediction("1", "HC", "HC", corpus=name) for name in "ab"]).participants == 2


@pytest.mark.parametrize(
    "corrupt_rows",
    [
        lambda rows: rows[1:],
        lambda rows: [*rows, rows[0]],
        lambda rows: [replace(rows[0], label="AD"), *rows[1:]],
    ],
)
def test_rejects_seeds_with_different_recordings(corrupt_rows):
    with pytest.raises(InvalidInputError, match=r"Seed 1 has [02] predictions for recording 0-0"):
        evaluate(corrupt_rows(make_cohort()))


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([], "no predictions"),
        ([row for row in make_cohort() if row.label != "MCI"], "labelled MCI"),
        ([replace(make_cohort()[0], probabilities=None), *make_cohort()[1:]], "needs a probability"),
    ],
)
def test_undefined_auroc_is_null_with_reason(rows, reason):
    auroc = json.loads(json.dumps(asdict(evaluate(rows)), allow_nan=False))["auroc"]
    assert (auroc["mean"], auroc["sd"], auroc["ci"]) == (None, None, None)
    assert reason in auroc["reason"]


def test_one_seed_or_participant_has_no_dispersion():
    one_seed = evaluate(make_cohort(seeds=[42])).accuracy
    assert (one_seed.sd, one_seed.reason) == (None, "One seed gives no standard deviation.")
    assert evaluate(make_cohort(1)).accuracy.ci is None
    one_per_class = evaluate(make_cohort(3)).auroc
    assert one_per_class.ci is None
    assert "too few participants" in one_per_class.reason


def test_missing_prediction_counts_as_incorrect():
    result = evaluate([make_prediction("a", "HC", "HC"), make_prediction("b", "HC", None)])
    assert (result.accuracy.mean, result.unanswered) == (0.5, 1)


@pytest.mark.slow
def test_peak_memory_with_1190_participants():
    rows = make_predictions(1190)
    tracemalloc.start()
    try:
        evaluate(rows)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
