import numpy as np
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from modeling.labels import BINARY, CLASSES
from modeling.metrics.classification import compute_accuracy, compute_auroc


def make_predictions(classes, seed):
    """Return unbalanced labels with coarse scores that often tie, as arrays and as lists."""
    rng = np.random.default_rng(seed)
    class_indices = np.array([*range(len(classes)), *rng.binomial(len(classes) - 1, 0.3, 60)])
    scores = rng.integers(1, 4, (len(class_indices), len(classes))) + np.eye(len(classes))[class_indices]
    scores /= scores.sum(1, keepdims=True)
    return (
        class_indices,
        scores,
        [classes[index] for index in class_indices],
        [dict(zip(classes, row, strict=True)) for row in scores],
    )


@pytest.mark.parametrize("seed", range(5))
def test_three_class_metrics_match_scikit_learn(seed):
    class_indices, scores, labels, rows = make_predictions(CLASSES, seed)
    expected = roc_auc_score(class_indices, scores, multi_class="ovr", average="weighted")
    assert compute_auroc(labels, rows) == pytest.approx(expected)
    predicted = scores.argmax(1)
    assert compute_accuracy(labels, [CLASSES[index] for index in predicted]) == pytest.approx(
        accuracy_score(class_indices, predicted)
    )


@pytest.mark.parametrize("seed", range(5))
def test_binary_auroc_uses_ad_as_positive(seed):
    class_indices, scores, labels, rows = make_predictions(BINARY, seed)
    rows = [row | {"HC": 0.5} for row in rows]
    assert compute_auroc(labels, rows, BINARY) == pytest.approx(roc_auc_score(class_indices, scores[:, 1]))


def test_missing_prediction_is_incorrect():
    assert compute_accuracy(["HC", "AD"], ["HC", None]) == 0.5


def test_undefined_metrics_are_none():
    row = {"HC": 0.2, "MCI": 0.3, "AD": 0.5}
    assert compute_accuracy([], []) is None
    assert compute_auroc([], []) is None
    assert compute_auroc(["HC", "AD"], [row, row]) is None
    assert compute_auroc(CLASSES, [row, row, None]) is None
    assert compute_auroc(CLASSES, [{"HC": 0.5, "AD": 0.5}] * 3) is None
