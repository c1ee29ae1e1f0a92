"""A study's progress and summary statistics, for the pages and the API."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from django.db.models import Count, Q, QuerySet, Sum

from modeling.metrics.summary import Summary, summarise_values
from reviewapp.models import Assignment, Draft, Study, Submission
from reviewapp.models.answers import SCORES, FlagScope
from reviewapp.studies.results.queries.ratings import Row, get_column, group_rows, load_ratings
from reviewapp.studies.review.steps import get_held_back_arms

GROUPINGS = ("correct", "corpus", "task", "rater")
TEXT_METRICS = ("bertscore_f1", "bertscore_f1_truncated", "hit_rate")
OUTCOME_COLUMNS = ("label", "prediction", "correct", "revised", "keyword_extractor", *TEXT_METRICS)
EFFORT_COLUMNS = ("seconds", "played")
# The bootstrap over this many participants takes about 0.1 s.
QUICK_PARTICIPANTS = 120


@dataclass(frozen=True)
class ScoreSummary:
    source: str
    criterion: str
    group: str | bool | None
    summary: Summary
    distribution: list[int]  # the number of ratings with each score, 1 to 5


@dataclass(frozen=True)
class RevisionSummary:
    source: str
    rated: int
    revised: int
    unscored: int
    extractors: list[str]
    # None while any revision lacks that metric: the mean of the other rows would be biased upwards.
    all_cases: dict[str, Summary | None]
    revised_cases: dict[str, Summary | None]

    @property
    def share(self) -> float | None:
        return self.revised / self.rated if self.rated else None


class StudyResults:
    """A study's rating rows and their statistics. Flagged rows are excluded from every statistic."""

    # Whether summaries and comparisons include confidence intervals.
    intervals = True

    def __init__(self, study: Study, columns: Sequence[str] = OUTCOME_COLUMNS + EFFORT_COLUMNS) -> None:
        """Load the ratings of `study`, including the optional `columns`."""
        self.study = study
        self.arms = list(study.arms.select_related("source"))
        self.criteria = list(study.criteria.all())
        self.keys = [criterion.key for criterion in self.criteria]
        self.rows = load_ratings(study, columns)
        self.rated = [row for row in self.rows if not row["flag"]]

    @cached_property
    def by_source(self) -> dict[str, list[Row]]:
        groups = group_rows(self.rated, "source")
        return {arm.source.name: groups.get(arm.source.name, []) for arm in self.arms}

    @cached_property
    def flagged(self) -> list[Row]:
        """One row per flagged recording and rater, and one per explanation that another flag excludes."""
        rows_by_flag = {
            (row["assignment"], None if row["flag_scope"] == FlagScope.RECORDING else row["source"]): row
            for row in self.rows
            if row["flag"]
        }
        return list(rows_by_flag.values())

    @cached_property
    def flag_counts(self) -> dict[str, int]:
        recording_count = get_column(self.flagged, "flag_scope").count(FlagScope.RECORDING)
        # A recording flag on a held-back step excludes scores that were already final.
        held_back_count = len(get_held_back_arms(self.arms)) if self.study.blinded else 0
        late_flags = Submission.objects.filter_reached().filter(
            assignment__case__study=self.study,
            flag_scope=FlagScope.RECORDING,
            step__gt=self.study.steps - held_back_count,
        )
        return {
            "flagged": len(set(get_column(self.flagged, "assignment"))),
            "flagged_recordings": recording_count,
            "flagged_explanations": len(self.flagged) - recording_count,
            "flagged_after_label": late_flags.count() if held_back_count else 0,
        }

    def summarise_scores(self, by: str | None = None) -> list[ScoreSummary]:
        """Summarise the scores per source and criterion, and per value of the column `by` if given."""
        summaries = []
        for source, rows in self.by_source.items():
            groups = group_rows(rows, by) if by else {None: rows} if rows else {}
            summaries += [
                ScoreSummary(
                    source,
                    key,
                    group,
                    self._summarise_column(groups[group], key),
                    _count_scores(groups[group], key),
                )
                for key in self.keys
                for group in sorted(groups, key=lambda group: (group is not True, str(group)))
            ]
        return summaries

    def summarise_revisions(self) -> list[RevisionSummary]:
        return [self._summarise_source_revisions(arm.source.name) for arm in self.arms if arm.revisable]

    def count_ratings(self, column: str) -> int:
        """Return the number of rated rows whose boolean `column`, such as `demo`, is true."""
        return sum(get_column(self.rated, column))

    def _summarise_column(self, rows: list[Row], column: str) -> Summary:
        rows = [row for row in rows if row[column] is not None]
        return summarise_values(
            get_column(rows, column), get_column(rows, "participant"), intervals=self.intervals
        )

    def _summarise_source_revisions(self, source: str) -> RevisionSummary:
        rows = self.by_source[source]
        revised = [row for row in rows if row["revised"]]
        # A computed hit rate can be None, so `keyword_extractor` indicates whether it was computed.
        is_computed = {name: None not in get_column(revised, name) for name in TEXT_METRICS}
        is_computed["hit_rate"] = all(get_column(revised, "keyword_extractor"))
        all_cases, revised_cases = (
            {
                name: self._summarise_column(subset, name) if is_computed[name] else None
                for name in TEXT_METRICS
            }
            for subset in (rows, revised)
        )
        return RevisionSummary(
            source=source,
            rated=len(rows),
            revised=len(revised),
            unscored=sum(row["bertscore_f1"] is None or not row["keyword_extractor"] for row in revised),
            extractors=sorted(set(get_column(revised or rows, "keyword_extractor")) - {None, ""}),
            all_cases=all_cases,
            revised_cases=revised_cases,
        )


class ResultsPreview(StudyResults):
    """Results for a page's first response: a large study's confidence intervals are omitted."""

    def __init__(self, study: Study, columns: Sequence[str]) -> None:
        super().__init__(study, columns)
        self.intervals = len(set(get_column(self.rated, "participant"))) <= QUICK_PARTICIPANTS


def compute_rater_progress(study: Study) -> list[Row]:
    rows = (
        Assignment.objects.filter(case__study=study)
        .filter_counted()
        .annotate_state()
        .values("rater", "rater__username")
        .annotate(
            cases=Count("pk"),
            finished=Count("pk", filter=Q(is_finished=True)),
            flagged=Count("pk", filter=Q(is_flagged=True)),
            audio_seconds=Sum("case__recording__seconds"),
        )
        .order_by("rater__username")
    )
    change_counts = Counter(rater_id for rater_id, _assignment_id in _get_changed_cases(study))
    return [
        {key.removeprefix("rater__"): value for key, value in row.items()}
        | {"unsubmitted_changes": change_counts[row["rater"]]}
        for row in rows
    ]


def get_unsubmitted_changes(study: Study) -> QuerySet[Draft]:
    """Return the drafts that change a submitted answer and were not submitted again."""
    drafts = Draft.objects.filter(assignment__case__study=study, assignment__moved=False)
    return drafts.filter_unsubmitted_changes().order_by("assignment", "step")


def count_unsubmitted_changes(study: Study) -> int:
    """Return the number of assignments that have such a draft."""
    return len(_get_changed_cases(study))


def _get_changed_cases(study: Study) -> set[tuple[int, int]]:
    return set(get_unsubmitted_changes(study).values_list("assignment__rater", "assignment"))


def _count_scores(rows: list[Row], key: str) -> list[int]:
    return list(map(get_column(rows, key).count, SCORES))
