from dataclasses import replace

import pytest
from sklearn.metrics import confusion_matrix, f1_score, recall_score

from modeling.labels import BINARY, CLASSES
from modeling.metrics.class_wise import class_wise
from tests.modeling.metrics.factories import make_cohort, make_prediction


def test_metrics_match_scikit_learn():
    rows = [row if index % 7 else replace(row, predicted=None) for index, row in enumerate(make_cohort())]
    labels, predicted = [row.label for row in rows], [row.predicted or "none" for row in rows]
    result = class_wise(rows)
    assert result.confusion == confusion_matrix(labels, predicted, labels=[*CLASSES, "none"])[:3].tolist()
    for label in CLASSES:
        one_vs_rest = [[value == label for value in column] for column in (labels, predicted)]
        metrics = result.by_class[label]
        assert metrics.f1 == pytest.approx(f1_score(*one_vs_rest))
        assert metrics.sensitivity == pytest.approx(recall_score(*one_vs_rest))
        assert metrics.specificity == pytest.approx(recall_score(*one_vs_rest, pos_label=False))


def test_absent_class_is_none_and_missed_class_is_zero():
    by_class = class_wise([make_prediction("a", "HC", "HC"), make_prediction("b", "AD", "HC")]).by_class
    assert (by_class["MCI"].f1, by_class["MCI"].sensitivity) == (None, None)
    assert "MCI" in by_class["MCI"].reason
    assert (by_class["AD"].f1, by_class["AD"].sensitivity, by_class["AD"].reason) == (0, 0, None)


def test_binary_matrix_has_mci_only_if_predicted():
    assert class_wise([make_prediction("a", "HC", "AD", classes=BINARY)]).confusion == [[0, 1, 0], [0, 0, 0]]
    assert class_wise([make_prediction("a", "HC", "MCI", classes=BINARY)]).confusion[0] == [0, 1, 0, 0]
