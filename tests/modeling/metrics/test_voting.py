import pytest

from modeling.errors import InvalidInputError
from modeling.metrics.voting import majority, pooled, vote
from tests.modeling.metrics.factories import make_prediction


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"AFT": "HC", "FPD": "AD", "CTD": "AD", "PR": "MCI"}, "AD"),
        ({"PR": "HC", "CTD": "HC", "FPD": "AD", "AFT": "AD"}, "AD"),
        ({"CTD": "HC", "FPD": "MCI", "PR": "AD"}, "MCI"),
        ({"PR": "HC", "CTD": "AD"}, "AD"),
        ({"AAA": "HC", "PR": "AD"}, "AD"),
        ({"STORY": "HC", "READ": "AD"}, "AD"),
        ({"AFT": "HC", "FPD": "MCI", "CTD": "AD", "PR": "AD", "READ": "MCI"}, "MCI"),
    ],
)
def test_majority_breaks_ties_by_task_order(labels, expected):
    assert majority(labels) == expected


def test_each_task_has_one_vote():
    assert majority({"AFT": ["HC"] * 5, "CTD": "AD", "PR": ["MCI", "AD", "AD"]}) == "AD"


def test_task_without_prediction_abstains():
    assert majority({"AFT": None, "FPD": [None, None], "PR": "MCI"}) == "MCI"
    assert majority({"AFT": None}) is None


def test_votes_by_corpus_visit_and_seed():
    predicted = {
        ("a", "1", 1): "HC",
        ("a", "2", 1): "MCI",
        ("a", "1", 2): "AD",
        ("a", "2", 2): "HC",
        ("b", "1", 1): "AD",
    }
    votes = vote(
        make_prediction(
            "p", {"1": "HC", "2": "AD"}[visit], label, corpus=corpus, visit=visit, seed=seed, task=task
        )
        for (corpus, visit, seed), label in predicted.items()
        for task in ("AFT", "PR")
    )
    assert len(votes) == len(predicted)
    assert {(row.corpus, row.visit, row.seed): row.predicted for row in votes} == predicted


def test_rejects_task_missing_from_a_seed():
    runs = [
        make_prediction("p", "HC", "HC", task=task, seed=seed)
        for task, seed in [("AFT", 1), ("PR", 1), ("PR", 2)]
    ]
    with pytest.raises(InvalidInputError, match="Seed 2 has 0 predictions for recording pAFT"):
        vote(runs)


def test_rejects_two_labels_in_one_visit():
    with pytest.raises(InvalidInputError, match="two labels"):
        vote([make_prediction("p", "HC", "HC", task="AFT"), make_prediction("p", "AD", "HC", task="PR")])


def test_pooling_votes_only_for_multitask_corpora():
    one_task = [make_prediction("p", "HC", "HC", corpus="a", recording=name) for name in "xy"]
    two_tasks = [make_prediction("p", "HC", "HC", corpus="b", task=task) for task in ("AFT", "PR")]
    assert [row.corpus for row in pooled(one_task + two_tasks)] == ["a", "a", "b"]
