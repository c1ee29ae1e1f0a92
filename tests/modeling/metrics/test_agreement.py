import csv
from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from modeling.errors import InvalidInputError
from modeling.metrics.agreement import agreement
from tests.modeling.metrics.references import load_published_example
from tests.shared import DATA, needs_shared_data

SCALE = range(1, 6)


def build_ratings(items):
    """Convert a list of scores per item to (item, rater, score) tuples, skipping missing scores."""
    return [
        (item, rater, score)
        for item, scores in enumerate(items)
        for rater, score in enumerate(scores)
        if score
    ]


def get_estimates(result):
    return result.alpha_ordinal, result.ac2_quadratic, result.percent_agreement


def compute_reference(items, scale):
    """Compute alpha, AC2 and percent agreement by Krippendorff's and Gwet's formulas, in their notation."""
    q, shared_items = len(scale), [scores for scores in items if len(scores) > 1]
    coincidences, pair_fractions = np.zeros((q, q)), np.zeros((q, q))
    for scores in shared_items:
        for a, b in permutations(map(scale.index, scores), 2):
            coincidences[a, b] += 1 / (len(scores) - 1)
            pair_fractions[a, b] += 1 / (len(scores) * (len(scores) - 1) * len(shared_items))
    n = coincidences.sum(0)
    distances = np.array(
        [[n[min(c, k) : max(c, k) + 1].sum() - (n[c] + n[k]) / 2 for c in range(q)] for k in range(q)]
    )
    alpha = 1 - (n.sum() - 1) * (coincidences * distances**2).sum() / (np.outer(n, n) * distances**2).sum()
    weights = np.array([[1 - ((a - b) / (q - 1)) ** 2 for a in scale] for b in scale])
    proportions = np.mean(
        [[scores.count(level) / len(scores) for level in scale] for scores in items], axis=0
    )
    chance_agreement = weights.sum() / (q * (q - 1)) * (proportions * (1 - proportions)).sum()
    ac2 = ((weights * pair_fractions).sum() - chance_agreement) / (1 - chance_agreement)
    return alpha, ac2, np.trace(pair_fractions)


def make_skewed_items(item_count=60):
    """Return 1 to 4 scores per item, mostly 4 and 5, and never 1."""
    rng = np.random.default_rng(0)
    levels = rng.choice([3, 4, 5], item_count, p=[0.15, 0.35, 0.5])
    return [(level - rng.binomial(1, 0.25, rng.integers(1, 5))).tolist() for level in levels]


@needs_shared_data
def test_published_examples():
    data, expected = load_published_example("krippendorff_2011")
    result = agreement(build_ratings(data["ratings"]), SCALE)
    assert result.alpha_ordinal.value == pytest.approx(expected["alpha_ordinal"])
    data, expected = load_published_example("gwet_12_units")
    result = agreement(build_ratings(data["ratings"]), SCALE)
    assert result.ac2_quadratic.value == pytest.approx(expected["ac2_quadratic"])
    assert result.percent_agreement.value == pytest.approx(expected["ac1_pa"])


@needs_shared_data
@pytest.mark.parametrize(
    ("criterion", "alpha"), [("accuracy", 0.6585), ("fluency", 0.6024), ("prosodic", 0.5916)]
)
def test_alpha_matches_krippendorff_package(criterion, alpha):
    with (DATA / "speechocean762" / "ratings.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["criterion"] == criterion]
    result = agreement([(row["utt_id"], row["rater"], int(row["score"])) for row in rows], range(11))
    assert result.alpha_ordinal.value == pytest.approx(alpha, abs=5e-5)


@pytest.mark.parametrize("scale", [SCALE, range(2, 6), range(11)])
def test_formulas_with_unused_levels(scale):
    items = make_skewed_items()
    values = [estimate.value for estimate in get_estimates(agreement(build_ratings(items), scale))]
    assert values == pytest.approx(compute_reference(items, scale))


@pytest.mark.slow
def test_intervals_match_scipy_bootstrap():
    items = make_skewed_items()

    def compute_statistics(participants):
        return compute_reference([item for index in participants for item in items[2 * index :][:2]], SCALE)

    expected = stats.bootstrap(
        [np.arange(30)], compute_statistics, n_resamples=1500, method="percentile", rng=0
    )
    result = agreement(build_ratings(items), SCALE, {item: item // 2 for item in range(60)})
    bounds = np.array([estimate.ci for estimate in get_estimates(result)])
    assert (abs(bounds.T - expected.confidence_interval) < 0.35 * expected.standard_error).all()


def test_interval_clusters_by_participant():
    items = make_skewed_items()
    expected = agreement(build_ratings(items), SCALE).ac2_quadratic.ci
    repeated, participants = build_ratings(items * 16), {item: item % 60 for item in range(960)}
    assert agreement(repeated, SCALE, participants).ac2_quadratic.ci == pytest.approx(expected)
    assert np.ptp(agreement(repeated, SCALE).ac2_quadratic.ci) == pytest.approx(
        np.ptp(expected) / 4, rel=0.15
    )


def test_rating_order_has_no_effect():
    ratings = build_ratings(make_skewed_items())
    assert agreement(ratings[::-1], SCALE) == agreement(ratings, SCALE)


def test_identical_scores_have_no_alpha():
    alpha, ac2, percent_agreement = get_estimates(agreement(build_ratings([[5, 5], [5, 5, 5]]), SCALE))
    assert (alpha.value, alpha.ci, ac2.value, percent_agreement.ci) == (None, None, 1, (1, 1))
    assert "the same" in alpha.reason


@pytest.mark.parametrize("items", [[], [[4], [5]]])
def test_undefined_without_shared_items(items):
    estimates = get_estimates(agreement(build_ratings(items), SCALE))
    assert {(estimate.value, estimate.reason) for estimate in estimates} == {
        (None, "No item was scored by two raters.")
    }


def test_one_shared_item_has_no_interval():
    estimate = agreement(build_ratings([[4, 5], [3]]), SCALE).percent_agreement
    assert (estimate.value, estimate.ci) == (0, None)


@pytest.mark.parametrize("ratings", [[("a", "li", 4), ("a", "li", 4)], [("a", "li", 6)]])
def test_rejects_duplicate_or_invalid_score(ratings):
    with pytest.raises(InvalidInputError, match="Rater li must give item a one score, from 1 to 5"):
        agreement(ratings, SCALE)
