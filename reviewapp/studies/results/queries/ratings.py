"""A study's ratings, with one row per submitted case, rater and source. Results and exports read these."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any

from django.db.models import F, Max, Min, QuerySet
from django.utils import timezone

from modeling.grouping import group_by
from modeling.metrics.hit_rate import LOCAL_EXTRACTOR_NAME
from reviewapp.core.db.snapshot import open_read_snapshot
from reviewapp.models import Explanation, Mark, Rating, Revision, Study, Submission
from reviewapp.models.answers import PLAYBACK_SLICE_COUNT, FlagScope, merge_playback_masks
from reviewapp.studies.review.steps import get_arms_by_step

Row = dict[str, Any]

# Primary keys that figures are grouped by. They are not exported.
INTERNAL_COLUMNS = ("recording", "participant", "assignment", "submission")
SIMILARITY_LOOKUPS = {
    "bertscore_f1": "score__f1",
    "bertscore_f1_truncated": "score__f1_truncated",
    "hit_rate": "score__hit_rate",
}
REVISION_LOOKUPS = {"revision": "text", "keyword_extractor": "score__extractor", **SIMILARITY_LOOKUPS}
RECORDING_PATH = "assignment__case__recording"
SUBMISSION_LOOKUPS = {
    "submission": "pk",
    "turn": "assignment__turn",
    "rater": "assignment__rater__username",
    "recording": RECORDING_PATH,
    "recording_id": f"{RECORDING_PATH}__code",
    "corpus": f"{RECORDING_PATH}__corpus__name",
    "task": f"{RECORDING_PATH}__task__code",
    "label": f"{RECORDING_PATH}__visit__label",
    "participant": f"{RECORDING_PATH}__visit__participant",
    "participant_id": f"{RECORDING_PATH}__visit__participant__code",
}
SUBMISSION_FIELDS = ("assignment", "flag", "flag_scope", "flagged_arm", "demo", "seconds")
EXPLANATION_FIELDS = ("recording", "source_id", "prediction", "trained_on")


def load_ratings(
    study: Study, column_names: Collection[str], case_range: tuple[int, int] | None = None
) -> list[Row]:
    """Return rows with at least `column_names`, for all cases or an inclusive range of case primary keys."""
    with open_read_snapshot():  # otherwise a withdrawal could delete a row's scores between two queries
        case_range = case_range or tuple(
            study.cases.aggregate(Min("pk", default=0), Max("pk", default=0)).values()
        )
        submissions = Submission.objects.filter(
            assignment__case__study=study,
            assignment__case__pk__range=case_range,
            assignment__case__practice=False,
        )
        rows = list(_build_rows(study, submissions.filter_reached(), column_names))
        _add_explanations(rows, study, case_range, column_names)
        # The answers of superseded submissions and other studies are read too, but never looked up.
        answer_filter = {"submission__assignment__case__pk__range": case_range}
        if "revised" in column_names:
            _add_revisions(rows, study, Revision.objects.filter(**answer_filter))
        if "unsupported" in column_names:
            _add_marks(rows, Mark.objects.filter(**answer_filter))
        # Last, because a criterion's key may equal the key of an intermediate value.
        _add_scores(rows, study, Rating.objects.filter(**answer_filter))
    return rows


def group_rows(rows: list[Row], *column_names: str) -> dict[Any, list[Row]]:
    """Group `rows` by the value of one column, or by the tuple of several."""
    return group_by(rows, itemgetter(*column_names))


def get_column(rows: list[Row], *column_names: str) -> tuple[Any, ...]:
    """Return each row's value of one column, or its tuple of several."""
    return tuple(map(itemgetter(*column_names), rows))


def _build_rows(study: Study, submissions: QuerySet[Submission], names: Collection[str]) -> Iterator[Row]:
    """Yield one row per arm that a submission rates or a flag excludes."""
    arms, zone = list(study.arms.select_related("source")), timezone.get_current_timezone()
    study_values = {"study": study.name, "blinded": study.blinded, "quote_links": study.quote_links}

    @cache
    def get_arm_values(turn: int) -> list[Row]:
        arms_by_step = get_arms_by_step(arms, study.blinded, turn)
        display_order = [arm for step_arms in arms_by_step for arm in step_arms]
        return [
            study_values
            | {"arm": arm.pk, "revisable": arm.revisable, "position": display_order.index(arm) + 1}
            | {"source": arm.source.name, "source_id": arm.source_id, "saw_label": arm.source.saw_label}
            | {"step_index": display_order.index(arm) if study.blinded else 0}
            for arm in arms
        ]

    values = submissions.order_by("assignment__case", "assignment", "step").values(
        *SUBMISSION_FIELDS,
        *(name for name in ("submitted_at", "played") if name in names),
        **{name: F(lookup) for name, lookup in SUBMISSION_LOOKUPS.items()},
    )
    for _assignment_id, group in groupby(values, itemgetter("assignment")):
        steps = list(group)
        if "played" in names:
            played = merge_playback_masks(*get_column(steps, "played")).count("1") / PLAYBACK_SLICE_COUNT
            steps = [step | {"played": played} for step in steps]
        for step in steps if "submitted_at" in names else ():
            step["submitted_at"] = step["submitted_at"].astimezone(zone).isoformat(timespec="seconds")
        for arm_values in get_arm_values(steps[0]["turn"] if study.blinded else 0):
            if row := _build_row(arm_values, steps):
                yield row


def _build_row(arm_values: Row, steps: list[Row]) -> Row | None:
    """Return None if the arm's step is pending."""
    last_step = steps[-1]
    if arm_values["step_index"] < len(steps):
        row = steps[arm_values["step_index"]] | arm_values
    elif last_step["flag"] and not last_step["flagged_arm"]:  # the flag skipped this step
        row = last_step | arm_values | {"position": None, "seconds": None}
    else:
        return None
    if last_step["flag_scope"] == FlagScope.RECORDING:
        row.update(flag=last_step["flag"], flag_scope=last_step["flag_scope"])
    elif row["flagged_arm"] not in (None, row["arm"]):
        row.update(flag="", flag_scope="")
    row["answer_key"] = None if row["flag"] else (row["submission"], row["arm"])
    return row


def _add_explanations(rows: list[Row], study: Study, cases: tuple[int, ...], names: Collection[str]) -> None:
    explanations = Explanation.objects.filter(
        recording__in=study.cases.filter(pk__range=cases).values("recording"),
        source__in=study.arms.values("source"),
    ).order_by()
    values = explanations.values(
        *EXPLANATION_FIELDS,
        *(name for name in ("cut", "contradicts") if name in names),
        **({"original": F("text")} if "original" in names else {}),
    )
    get_key = itemgetter("recording", "source_id")
    values_by_key = {get_key(explanation): explanation for explanation in values}
    for row in rows:
        row.update(values_by_key[get_key(row)])
        row["correct"] = row["label"] == row["prediction"] if row["label"] and row["prediction"] else None


def _add_revisions(rows: list[Row], study: Study, revisions: QuerySet[Revision]) -> None:
    values = revisions.values("submission", "arm", **{key: F(path) for key, path in REVISION_LOOKUPS.items()})
    values_by_key = {(revision["submission"], revision["arm"]): revision for revision in values}
    not_revisable = dict.fromkeys((*REVISION_LOOKUPS, "revised"))
    # A text's similarity to itself is 1, so no model is needed.
    unchanged = dict.fromkeys(SIMILARITY_LOOKUPS, 1.0) | {
        "keyword_extractor": study.keyword_model or LOCAL_EXTRACTOR_NAME
    }
    for row in rows:
        if row["flag"] or not row["revisable"]:
            row.update(not_revisable)
        elif revision := values_by_key.get(row["answer_key"]):
            row.update(revision, revised=True)
        else:
            row.update(unchanged, revised=False, revision=row.get("original"))


def _add_scores(rows: list[Row], study: Study, ratings: QuerySet[Rating]) -> None:
    keys = dict(study.criteria.values_list("pk", "key"))
    scores: dict[tuple[int, int], Row] = defaultdict(dict)
    for criterion, submission, arm, score in ratings.values_list("criterion", "submission", "arm", "score"):
        scores[submission, arm][keys.get(criterion, "")] = score
    blank_scores = dict.fromkeys(keys.values())
    for row in rows:
        row.update(scores.get(row["answer_key"], blank_scores))


def _add_marks(rows: list[Row], marks: QuerySet[Mark]) -> None:
    spans_by_key = defaultdict(list)
    for submission_id, arm_id, *span in marks.order_by("start").values_list(
        "submission", "arm", "start", "end"
    ):
        spans_by_key[submission_id, arm_id].append(span)
    for row in rows:
        spans = spans_by_key.get(row["answer_key"], ())
        row["unsupported"] = "\n".join(row["original"][start:end] for start, end in spans)
        row["unsupported_spans"] = " ".join(f"[{start},{end})" for start, end in spans)
