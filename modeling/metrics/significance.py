"""Two-sided paired tests between two methods, and Holm's correction.

SciPy is imported on first use, because the web process imports this module at startup.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from modeling.messages import _
from modeling.metrics.predictions import PAPER_SEED, LabeledPrediction, split_by_seed


@dataclass(frozen=True)
class Significance:
    """The result of one test. `reason` explains why `p` is None."""

    statistic: float | None = None
    p: float | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Comparison:
    wilcoxon: Significance
    mcnemar: Significance
    # The test that the paper reports: "wilcoxon" if both methods have probabilities, or else "mcnemar".
    test: str | None = None
    p: float | None = None
    pairs: int = 0
    # The discordant pairs: recordings that only the primary method, or only the baseline, got correct.
    only_ours: int = 0
    only_theirs: int = 0
    # The mean true-class probability of the primary method minus that of the baseline. Gives p a direction.
    probability_gain: float | None = None


def compare(
    primary: Iterable[LabeledPrediction], baseline: Iterable[LabeledPrediction], *, seed: int = PAPER_SEED
) -> Comparison:
    """Pair the two methods' runs with `seed` by recording, and run Wilcoxon's and McNemar's tests."""
    primary_run, baseline_run = (
        split_by_seed(row for row in rows if row.seed == seed).get(seed, []) for rows in (primary, baseline)
    )
    recording_keys = [row.recording_key for row in primary_run]
    if not recording_keys or recording_keys != [row.recording_key for row in baseline_run]:
        reason = _("The tests need both methods’ runs with seed %(seed)d, on the same recordings.")
        undefined = Significance(reason=reason % {"seed": seed})
        return Comparison(undefined, undefined)
    pairs = list(zip(primary_run, baseline_run, strict=True))
    only_primary = sum(a.correct and not b.correct for a, b in pairs)
    only_baseline = sum(b.correct and not a.correct for a, b in pairs)
    mcnemar = run_mcnemar_test(only_primary, only_baseline)
    gains = [
        a.probabilities[a.label] - b.probabilities[b.label]
        for a, b in pairs
        if a.probabilities and b.probabilities
    ]
    if len(gains) < len(pairs):
        undefined = Significance(reason=_("Wilcoxon’s test needs probabilities from both methods."))
        return Comparison(undefined, mcnemar, "mcnemar", mcnemar.p, len(pairs), only_primary, only_baseline)
    wilcoxon, gain = run_wilcoxon_test(gains), float(np.mean(gains))
    return Comparison(
        wilcoxon, mcnemar, "wilcoxon", wilcoxon.p, len(pairs), only_primary, only_baseline, gain
    )


def run_wilcoxon_test(differences: Sequence[float]) -> Significance:
    """Run the signed-rank test, with zero differences dropped and no continuity correction."""
    from scipy import stats

    if not any(differences):
        return Significance(reason=_("The two methods gave the same probabilities."))
    result = stats.wilcoxon(differences, zero_method="wilcox", correction=False, method="auto")
    return Significance(float(result.statistic), float(result.pvalue))


def run_mcnemar_test(only_primary: int, only_baseline: int) -> Significance:
    """Run the exact binomial test on the counts of discordant pairs. With no such pair, p is 1."""
    from scipy import stats

    statistic, trial_count = min(only_primary, only_baseline), only_primary + only_baseline
    p = float(stats.binomtest(statistic, trial_count).pvalue) if trial_count else 1.0
    return Significance(statistic, p)


def apply_holm_correction(p_values: Sequence[float | None]) -> list[float | None]:
    """Return Holm-adjusted p-values in input order. A None is preserved and does not count as a test."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    running_maximum = 0.0
    for rank, (p, index) in enumerate(ranked):
        adjusted[index] = running_maximum = min(1.0, max(running_maximum, p * (len(ranked) - rank)))
    return adjusted
