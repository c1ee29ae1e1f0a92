"""Both 95% intervals of one condition, against a loop over scikit-learn on the same resamples."""

import time

import numpy as np
from sklearn.metrics import accuracy_score, roc_auc_score

from benchmarks.results import build_result
from modeling.labels import CLASSES
from modeling.metrics.evaluation import evaluate, resample_participants
from modeling.metrics.predictions import LabeledPrediction, split_by_seed

# The loop would take minutes for the paper's 10,000 resamples, so both implementations use fewer.
RESAMPLE_COUNT = 300
SEEDS = (0, 1, 2, 3, 42)


def make_predictions(participant_count: int) -> list[LabeledPrediction]:
    """Return one recording per participant, predicted with five seeds by a better-than-chance model."""
    rng = np.random.default_rng(0)
    predictions = []
    for participant, class_index in enumerate(rng.integers(len(CLASSES), size=participant_count)):
        for seed in SEEDS:
            probabilities = rng.dirichlet(1 + np.eye(len(CLASSES))[class_index])
            predictions.append(
                LabeledPrediction(
                    participant=str(participant),
                    recording=str(participant),
                    seed=seed,
                    label=CLASSES[class_index],
                    predicted=CLASSES[probabilities.argmax()],
                    probabilities=dict(zip(CLASSES, probabilities.tolist(), strict=True)),
                )
            )
    return predictions


def compute_sklearn_intervals(predictions: list[LabeledPrediction], resample_count: int) -> np.ndarray:
    """Return the intervals of accuracy and of three-class AUROC."""
    runs = list(split_by_seed(predictions).values())
    class_indices = np.array([CLASSES.index(prediction.label) for prediction in runs[0]])
    scores = np.array(
        [[[prediction.probabilities[label] for label in CLASSES] for prediction in run] for run in runs]
    )

    def compute_accuracy(rows: np.ndarray, run: np.ndarray) -> float:
        return accuracy_score(class_indices[rows], run[rows].argmax(1))

    def compute_auroc(rows: np.ndarray, run: np.ndarray) -> float:
        return roc_auc_score(class_indices[rows], run[rows], multi_class="ovr", average="weighted")

    intervals = []
    for metric in (compute_accuracy, compute_auroc):
        draw_counts = np.hstack(
            list(
                resample_participants(
                    runs[0], within_class=metric is compute_auroc, resample_count=resample_count
                )
            )
        )
        resamples = (np.repeat(np.arange(len(class_indices)), counts) for counts in draw_counts.T.astype(int))
        means = [np.mean([metric(rows, run) for run in scores]) for rows in resamples]
        intervals.append(np.percentile(means, [2.5, 97.5]))
    return np.array(intervals)


def run_benchmark(_data: object = None) -> dict:
    predictions = make_predictions(119)  # the paper's largest test set
    start = time.process_time()
    expected = compute_sklearn_intervals(predictions, RESAMPLE_COUNT)
    baseline_seconds = time.process_time() - start
    # Repeated, since some systems count CPU time in steps of 16 ms.
    start = time.process_time()
    results = [evaluate(predictions, resample_count=RESAMPLE_COUNT) for _ in range(20)]
    seconds = (time.process_time() - start) / len(results)
    np.testing.assert_allclose([results[0].accuracy.ci, results[0].auroc.ci], expected, rtol=0, atol=1e-12)
    unit = f"CPU seconds for {RESAMPLE_COUNT} resamples"
    return build_result("bootstrap", seconds, baseline_seconds, unit)
