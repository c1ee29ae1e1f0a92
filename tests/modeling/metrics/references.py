"""Reference values that do not depend on SciPy: published examples and textbook calculations."""

import json
import math
from collections import Counter

from tests.shared import DATA


def load_published_example(example_id):
    """Return a worked example's data, and its statistics by name."""
    examples = json.loads((DATA / "stats" / "oracles.json").read_text(encoding="utf-8"))["examples"]
    example = next(example for example in examples if example["id"] == example_id)
    return example["data"], {value["statistic"]: value["recomputed"] for value in example["values"]}


def compute_wilcoxon(differences):
    """Return the two-sided signed-rank statistic and p-value, by the rules in docs/statistics.md."""
    nonzero = [difference for difference in differences if difference]
    magnitudes = sorted(map(abs, nonzero))
    ranks = [magnitudes.index(abs(value)) + (magnitudes.count(abs(value)) + 1) / 2 for value in nonzero]
    positive_sum = sum(rank for rank, value in zip(ranks, nonzero, strict=True) if value > 0)
    statistic, n = min(positive_sum, sum(ranks) - positive_sum), len(nonzero)
    has_ties_or_zeros = len(set(magnitudes)) < len(differences)
    if len(differences) <= (13 if has_ties_or_zeros else 50):
        # Count the sign assignments that give each rank sum.
        sum_counts = Counter({0: 1})
        for rank in ranks:
            sum_counts += {rank_sum + rank: count for rank_sum, count in sum_counts.items()}
        tail_count = sum(count for rank_sum, count in sum_counts.items() if rank_sum <= statistic)
        return statistic, min(1, 2 * tail_count / 2**n)
    tie_correction = sum(count**3 - count for count in Counter(magnitudes).values()) / 48
    variance = n * (n + 1) * (2 * n + 1) / 24 - tie_correction
    return statistic, math.erfc((n * (n + 1) / 4 - statistic) / math.sqrt(2 * variance))


def compute_mcnemar_p(first_count, second_count):
    """Return the exact two-sided p-value for two discordant counts, in integer arithmetic."""
    n = first_count + second_count
    return min(1, 2 * sum(math.comb(n, k) for k in range(min(first_count, second_count) + 1)) / 2**n)
