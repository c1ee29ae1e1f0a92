import numpy as np
import pytest
from scipy import stats

from modeling.metrics.differences import group_difference, paired_difference

RNG = np.random.default_rng(0)
# 40 participants with 5 strongly correlated values each.
PARTICIPANTS = np.repeat(np.arange(40), 5)
A = RNG.normal(size=40)[PARTICIPANTS] + RNG.normal(0, 0.3, 200)
B = RNG.normal(size=40)[PARTICIPANTS] + A / 2


def compute_scipy_interval(statistic):
    def compute_statistic(participants):
        return statistic((5 * participants[:, None] + np.arange(5)).ravel())

    result = stats.bootstrap([np.arange(40)], compute_statistic, method="percentile", rng=0)
    return pytest.approx(tuple(result.confidence_interval), abs=0.025)


def test_paired_difference_matches_scipy():
    result = paired_difference(A.tolist(), B.tolist(), PARTICIPANTS.tolist())
    assert (result.value, result.participants) == (pytest.approx(np.mean(A - B)), 40)
    assert result.ci == compute_scipy_interval(lambda rows: np.mean(A[rows] - B[rows]))


def test_group_difference_matches_scipy():
    in_group = A > 0

    def compute_difference(rows):
        return B[rows][in_group[rows]].mean() - B[rows][~in_group[rows]].mean()

    result = group_difference(B.tolist(), in_group.tolist(), PARTICIPANTS.tolist())
    assert (result.value, result.n_a) == (pytest.approx(compute_difference(np.arange(200))), in_group.sum())
    assert result.ci == compute_scipy_interval(compute_difference)


def test_skips_resamples_with_empty_group():
    assert group_difference([5, 4, 2, 1], [True, True, False, False], "abcd").ci == (2, 4)


@pytest.mark.parametrize(
    "result",
    [paired_difference([], [], []), group_difference([], [], []), group_difference([4, 5], [True] * 2, "ab")],
)
def test_empty_group_is_undefined(result):
    assert (result.value, result.ci) == (None, None)
    assert "no values" in result.reason


def test_one_participant_group_has_no_interval():
    result = group_difference([5, 4, 3, 1], [True, True, False, False], "abcc")
    assert (result.value, result.ci) == (2.5, None)
    assert "too few" in result.reason
