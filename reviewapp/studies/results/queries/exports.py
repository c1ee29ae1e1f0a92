"""A study's ratings as export rows, loaded in batches of cases."""

from collections.abc import Iterator, Sequence
from itertools import batched

from reviewapp.models import Study
from reviewapp.studies.results.queries.ratings import INTERNAL_COLUMNS, get_column, load_ratings

BEFORE_SCORES = (
    *("study", "corpus", "participant_id", "recording_id", "task", "rater", "source"),
    *("label", "prediction", "correct"),
)
AFTER_SCORES = (
    *("original", "revision", "revised", "bertscore_f1", "hit_rate", "flag", "seconds", "submitted_at"),
    *("bertscore_f1_truncated", "keyword_extractor", "cut", "contradicts", "trained_on", "demo"),
    *("blinded", "position", "saw_label", "quote_links", "played", "unsupported", "unsupported_spans"),
    "flag_scope",
)
# The scores-only export keeps these, because they mark ratings that must not be published.
WARNING_COLUMNS = ("trained_on", "demo")
FIXED_COLUMNS = BEFORE_SCORES + AFTER_SCORES + INTERNAL_COLUMNS
CASES_PER_BATCH = 2000


def build_ratings_table(
    study: Study, case_ids: Sequence[int] | None = None
) -> tuple[list[str], Iterator[tuple]]:
    """Return the columns and rows of all cases, or of the primary key range that `case_ids` spans."""
    columns = [*BEFORE_SCORES, *study.criteria.values_list("key", flat=True), *AFTER_SCORES]
    return columns, _iter_rows(study, columns, case_ids)


def build_scores_table(study: Study) -> tuple[list[str], Iterator[tuple]]:
    """Return the rows of `build_ratings_table` without the columns that contain free text."""
    columns = [*BEFORE_SCORES, *study.criteria.values_list("key", flat=True), *WARNING_COLUMNS]
    return columns, _iter_rows(study, columns, None)


def _iter_rows(study: Study, columns: list[str], case_ids: Sequence[int] | None) -> Iterator[tuple]:
    if case_ids is None:
        case_ids = list(study.cases.filter(practice=False).order_by("pk").values_list("pk", flat=True))
    for batch in batched(case_ids, CASES_PER_BATCH, strict=False):
        yield from get_column(load_ratings(study, columns, (batch[0], batch[-1])), *columns)
