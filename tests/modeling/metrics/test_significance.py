from dataclasses import replace

import numpy as np
import pytest

from modeling.metrics.significance import apply_holm_correction, compare, run_mcnemar_test, run_wilcoxon_test
from tests.modeling.metrics.factories import make_cohort
from tests.modeling.metrics.references import compute_mcnemar_p, compute_wilcoxon, load_published_example
from tests.shared import needs_shared_data


# The sizes lie on both sides of each threshold between the exact test and the normal approximation.
@pytest.mark.parametrize("size", [2, 8, 13, 14, 50, 51, 300])
@pytest.mark.parametrize("kind", ["distinct", "zero", "ties"])
def test_wilcoxon_matches_reference(size, kind):
    differences = np.random.default_rng(size).normal(0.3, 1, size)
    if kind != "distinct":
        differences[0] = 0 if kind == "zero" else -differences[1]
    if kind == "ties":
        differences = np.sign(differences) * np.ceil(3 * abs(differences))
    result, expected = run_wilcoxon_test(differences.tolist()), compute_wilcoxon(differences.tolist())
    assert (result.statistic, result.p) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("counts", [(0, 1), (5, 5), (12, 3), (0, 40), (1400, 1500)])
def test_mcnemar_matches_reference(counts):
    assert run_mcnemar_test(*counts).p == pytest.approx(compute_mcnemar_p(*counts), rel=1e-9, abs=0)


@needs_shared_data
def test_published_examples():
    data, expected = load_published_example("wilcoxon_darwin")
    assert run_wilcoxon_test(data["differences"]).p == pytest.approx(expected["p_exact_two_sided"])
    data, expected = load_published_example("wilcoxon_hollander_wolfe")
    assert run_wilcoxon_test(np.subtract(data["x"], data["y"])).p == pytest.approx(
        expected["p_exact_two_sided"]
    )
    data, expected = load_published_example("mcnemar_bentur")
    result = run_mcnemar_test(data["table"][0][1], data["table"][1][0])
    assert result.p == pytest.approx(expected["p_exact_two_sided"])


def test_pairs_seed_42_by_recording():
    primary, baseline = make_cohort(), make_cohort(random_seed=1)
    runs = [[row for row in rows if row.seed == 42] for rows in (primary, baseline)]
    probabilities = [[row.probabilities[row.label] for row in run] for run in runs]
    discordance = np.subtract(*([int(row.label == row.predicted) for row in run] for run in runs)).tolist()
    result = compare(primary, baseline[::-1])
    _statistic, expected = compute_wilcoxon(np.subtract(*probabilities).tolist())
    assert (result.test, result.p) == ("wilcoxon", pytest.approx(expected))
    assert result.probability_gain == pytest.approx(np.mean(probabilities[0]) - np.mean(probabilities[1]))
    assert (result.only_ours, result.only_theirs) == (discordance.count(1), discordance.count(-1))
    result = compare(primary, [replace(row, probabilities=None) for row in baseline])
    expected = compute_mcnemar_p(discordance.count(1), discordance.count(-1))
    assert (result.test, result.p, result.wilcoxon.p) == ("mcnemar", pytest.approx(expected), None)


@pytest.mark.parametrize("baseline", [make_cohort(seeds=[1]), make_cohort(23)])
def test_unpaired_runs_are_undefined(baseline):
    result = compare(make_cohort(), baseline)
    assert (result.p, result.mcnemar.p) == (None, None)
    assert "seed 42" in result.wilcoxon.reason


def test_identical_methods():
    result = compare(make_cohort(), make_cohort())
    assert (result.wilcoxon.p, result.mcnemar.p) == (None, 1)


def test_holm_preserves_order_and_skips_none():
    assert apply_holm_correction([0.04, None, 0.01, 0.03, 0.005]) == pytest.approx(
        [0.06, None, 0.03, 0.06, 0.02]
    )
    assert apply_holm_correction([0.7, 0.6]) == [1, 1]
