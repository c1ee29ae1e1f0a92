import numpy as np
import pytest
from scipy.stats import bootstrap

from modeling.metrics.summary import summarise_values


@pytest.mark.parametrize("participant_count", [40, 600])
def test_interval_matches_scipy_bootstrap(participant_count):
    rng = np.random.default_rng(0)
    counts, scores = rng.integers(1, 5, participant_count), rng.integers(1, 6, participant_count)
    values, participants = np.repeat(scores, counts), np.repeat(np.arange(participant_count), counts)

    def compute_mean(sums, counts, axis):
        return sums.sum(axis) / counts.sum(axis)

    expected = bootstrap((scores * counts, counts), compute_mean, paired=True, method="percentile", rng=1)
    summary = summarise_values(values.tolist(), participants.tolist())
    assert summary.ci == pytest.approx(tuple(expected.confidence_interval), abs=0.1 * expected.standard_error)
    assert summary.ci == summarise_values(values.tolist()[::-1], participants.tolist()[::-1]).ci


def test_undefined_statistics_are_none():
    assert summarise_values([], []).mean is None
    assert summarise_values([4], ["a"]).sd is None
    assert summarise_values([4, 5], ["a", "a"]).ci is None
