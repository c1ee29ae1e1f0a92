"""Inter-rater agreement, and the differences between a study's sources and between its raters."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from statistics import fmean, median

from django.utils.translation import get_language

from modeling.metrics.agreement import Agreement, agreement
from modeling.metrics.differences import Difference, group_difference, paired_difference
from reviewapp.models.answers import SCORES
from reviewapp.studies.results.queries.ratings import Row, get_column, group_rows
from reviewapp.studies.results.queries.summaries import StudyResults

MIN_DISAGREEMENT = 2
ITEM_COLUMNS = ("recording", "source")  # identify the explanation that a row rates


@dataclass(frozen=True)
class CriterionAgreement:
    criterion: str
    source: str | None  # None for all sources together
    agreement: Agreement


@dataclass(frozen=True)
class SourceComparison:
    """Source `a` minus source `b`. If `b` is None, the correct cases of `a` minus its misclassified cases."""

    criterion: str
    a: str
    b: str | None
    difference: Difference


@dataclass(frozen=True)
class RaterStatistics:
    rater: str
    cases: int
    median_seconds: float
    played: float  # the mean fraction of a recording that was played
    mean: dict[str, float]  # by criterion
    against_others: dict[str, Difference]  # by criterion, on shared cases; below 0 is stricter


def compute_agreements(results: StudyResults) -> list[CriterionAgreement]:
    subsets = [(None, results.rated), *(results.by_source.items() if len(results.arms) > 1 else ())]
    return [
        CriterionAgreement(
            key,
            source,
            _compute_agreement(
                get_column(rows, *ITEM_COLUMNS, "participant", "rater", key),
                results.intervals,
                get_language(),
            ),
        )
        for key in results.keys
        for source, rows in subsets
    ]


def compare_sources(results: StudyResults) -> list[SourceComparison]:
    """Return the paired difference of each two sources, over the assignments that scored both."""
    comparisons = []
    for (source_a, rows_a), (source_b, rows_b) in combinations(results.by_source.items(), 2):
        common_ids = set(get_column(rows_a, "assignment")) & set(get_column(rows_b, "assignment"))
        # Both lists are in assignment order, so equal indexes form a pair.
        rows_a, rows_b = (
            [row for row in rows if row["assignment"] in common_ids] for rows in (rows_a, rows_b)
        )
        for key in results.keys:
            columns = get_column(rows_a, key), get_column(rows_b, key), get_column(rows_a, "participant")
            difference = paired_difference(*columns, intervals=results.intervals)
            comparisons.append(SourceComparison(key, source_a, source_b, difference))
    return comparisons


def compare_by_correctness(results: StudyResults) -> list[SourceComparison]:
    comparisons = []
    for source, source_rows in results.by_source.items():
        rows = [row for row in source_rows if row["correct"] is not None]
        for key in results.keys if rows else ():
            columns = get_column(rows, key), get_column(rows, "correct"), get_column(rows, "participant")
            difference = _compute_group_difference(*columns, results.intervals, get_language())
            comparisons.append(SourceComparison(key, source, None, difference))
    return comparisons


def compute_rater_statistics(results: StudyResults) -> list[RaterStatistics]:
    rows_by_item = group_rows(results.rated, *ITEM_COLUMNS)

    def compute_severity(rows: list[Row], key: str) -> Difference:
        rows = [row for row in rows if len(rows_by_item[row["recording"], row["source"]]) > 1]
        other_means = [
            fmean([other[key] for other in rows_by_item[row["recording"], row["source"]] if other is not row])
            for row in rows
        ]
        return paired_difference(
            get_column(rows, key), other_means, get_column(rows, "participant"), intervals=results.intervals
        )

    statistics = []
    for rater, rows in sorted(group_rows(results.rated, "rater").items()):
        cases = group_rows(rows, "assignment").values()
        statistics.append(
            RaterStatistics(
                rater=rater,
                cases=len(cases),
                # The rows of one page share a submission, whose time must count once.
                median_seconds=median(
                    sum(dict(get_column(case, "submission", "seconds")).values()) for case in cases
                ),
                played=fmean(case[0]["played"] for case in cases),
                mean={key: fmean(get_column(rows, key)) for key in results.keys},
                against_others={key: compute_severity(rows, key) for key in results.keys},
            )
        )
    return statistics


def find_disagreements(results: StudyResults) -> list[list[Row]]:
    """Return the rows of each explanation whose score range is at least `MIN_DISAGREEMENT`, widest first."""

    def compute_range(rows: list[Row]) -> int:
        return max(max(scores) - min(scores) for scores in (get_column(rows, key) for key in results.keys))

    groups = group_rows(results.rated, *ITEM_COLUMNS).values()
    disagreements = [rows for rows in groups if len(rows) > 1 and compute_range(rows) >= MIN_DISAGREEMENT]
    return sorted(disagreements, key=compute_range, reverse=True)


# Cached because the bootstrap is slow. `_language` is in the key because `reason` is translated.
@lru_cache(maxsize=32)
def _compute_agreement(rows: tuple, intervals: bool, _language: str) -> Agreement:
    """Each of `rows` is (recording, source, participant, rater, score)."""
    ratings = [(row[:2], *row[3:]) for row in rows]
    return agreement(ratings, SCORES, {row[:2]: row[2] for row in rows}, intervals=intervals)


@lru_cache(maxsize=32)
def _compute_group_difference(
    scores: tuple, correct: tuple, participants: tuple, intervals: bool, _language: str
) -> Difference:
    return group_difference(scores, correct, participants, intervals=intervals)
