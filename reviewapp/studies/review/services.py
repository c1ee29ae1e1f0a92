"""Store a rater's drafts and submissions.

Callers that can race with other requests must load the `ReviewContent` and pass it here within one
`write_transaction`, because its step state and its draft are not read again.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from django.db import transaction
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, InvalidStateError
from reviewapp.audit.services import record_event
from reviewapp.models import Draft, Mark, Rating, Revision, Submission
from reviewapp.models.answers import CASE_ENDING_SCOPES, FlagScope, merge_playback_masks
from reviewapp.studies.results.services import queue_revision_scoring
from reviewapp.studies.review.blinding import Panel, ReviewContent
from reviewapp.studies.review.steps import Outcome

# The database also serializes writers, but its retry interval is longer than a write takes.
WRITE_LOCK = threading.Lock()


class StaleDraftError(InvalidStateError):
    """Another tab saved the draft after this tab loaded it."""

    def __init__(self, version: str) -> None:
        super().__init__(_("This case has been changed in another tab or window."))
        self.version = version


class SubmissionLockedError(InvalidStateError):
    def __init__(self) -> None:
        super().__init__(_("These scores are final, and can no longer be amended."))


class UnannouncedFinalityError(InvalidStateError):
    """The submission would make scores final, and the page was rendered without that notice."""

    def __init__(self, content: ReviewContent) -> None:
        super().__init__(f"{content.finality_notice} {_('Submit again to confirm.')}")
        self.finality = content.finality


class MissingAnswerError(InvalidInputError):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@dataclass(frozen=True)
class Edit:
    """The form values that one browser tab sent."""

    fields: dict[str, str]
    seconds: float
    tab: str
    sequence: int  # incremented by every change in that tab
    base: str  # the last `Draft.version` that the tab received
    played: str = ""
    finality: str | None = None  # the page's `ReviewContent.finality`; None skips the check


@contextmanager
def write_transaction() -> Iterator[None]:
    with WRITE_LOCK, transaction.atomic():
        yield


def save_draft(*, content: ReviewContent, edit: Edit) -> Draft:
    draft, modified = _apply_edit(content, edit)
    if modified:
        draft.save()
    return draft


@transaction.atomic(savepoint=False)
def submit_answers(*, content: ReviewContent, edit: Edit, demo: bool = False) -> Draft:
    """Store the scores or the flag, and record the submission in the step's case. Idempotent."""
    step = content.step
    if content.open and step.number > 1 and step.number - 1 not in step.case.flag_scopes:
        raise InvalidStateError(
            _("Submit the earlier explanations of this case first. “My cases” leads to them.")
        )
    draft, modified = _apply_edit(content, edit)
    if not draft.submitted and draft.sequence <= edit.sequence:
        _create_submission(content, draft, edit.finality, demo)
        draft.submitted = modified = True
    if modified:
        draft.save()
    return draft


def _apply_edit(content: ReviewContent, edit: Edit) -> tuple[Draft, bool]:
    """Return the draft with `edit` applied, and whether it needs saving."""
    step, draft = content.step, content.draft
    if not content.open:
        raise InvalidStateError(_("This study is closed, so nothing more can be saved."))
    if step.final:
        if draft and draft.submitted and draft.fields == edit.fields:  # a repeated request
            return draft, False
        raise SubmissionLockedError
    if draft is None:
        draft = Draft(assignment_id=step.case.assignment_id, step=step.number, submitted=False)
    elif draft.tab == edit.tab:
        if edit.sequence <= draft.sequence:  # a repeated or out-of-order request
            return draft, False
    elif draft.version != edit.base:
        raise StaleDraftError(draft.version)
    draft.submitted = draft.submitted and draft.fields == edit.fields
    draft.tab, draft.sequence, draft.fields = edit.tab, edit.sequence, edit.fields
    draft.seconds, draft.played = edit.seconds, merge_playback_masks(draft.played, edit.played)
    return draft, True


def _create_submission(content: ReviewContent, draft: Draft, page_finality: str | None, demo: bool) -> None:
    case = content.step.case
    submission = Submission(
        assignment_id=draft.assignment_id,
        step=draft.step,
        token=draft.version,
        seconds=draft.seconds,
        played=draft.played,
        demo=demo,
    )
    if draft.fields.get("flagged"):
        _set_flag(submission, draft.fields, content.panels)
    ends_case = submission.flag_scope in CASE_ENDING_SCOPES
    rated_panels = [] if ends_case else [p for p in content.panels if p.arm_id != submission.flagged_arm_id]
    ratings, marks, revisions = _build_answers(submission, draft.fields, rated_panels)
    outcome = Outcome.FLAG if ends_case else Outcome.SCORES
    if page_finality is not None and outcome in content.finalizing_outcomes and outcome not in page_finality:
        raise UnannouncedFinalityError(content)

    submission.save()
    Rating.objects.bulk_create(ratings)
    Mark.objects.bulk_create(marks)
    Revision.objects.bulk_create(revisions)
    record_event(content.rater, "case.submitted", submission)
    # Removing a flag restores the revisions of the other steps, which the scoring job may have skipped.
    flag_removed = case.flag_scopes.get(draft.step) in CASE_ENDING_SCOPES and not ends_case
    restored = flag_removed and Revision.objects.filter(submission__assignment=case.assignment_id).exists()
    if (revisions or restored) and not case.practice:
        queue_revision_scoring(study=case.design.study)
    case.flag_scopes[draft.step] = submission.flag_scope


def _set_flag(submission: Submission, fields: dict[str, str], panels: list[Panel]) -> None:
    submission.flag = fields.get("reason", "").strip()
    if not submission.flag:
        raise MissingAnswerError("reason", _("Say why this case cannot be rated."))
    value = fields.get("flag_scope", FlagScope.RECORDING)
    submission.flagged_arm_id = next((panel.arm_id for panel in panels if panel.flag_value == value), None)
    submission.flag_scope = FlagScope.EXPLANATION if submission.flagged_arm_id else value


def _build_answers(
    submission: Submission, fields: dict[str, str], panels: list[Panel]
) -> tuple[list[Rating], list[Mark], list[Revision]]:
    """Validate the answers for `panels`, and return them as unsaved rows."""
    ratings, marks, revisions = [], [], []
    for panel in panels:
        keys = {"submission": submission, "arm_id": panel.arm_id}
        for field, criterion in panel.score_fields.items():
            if not fields.get(field):
                raise MissingAnswerError(field, _("A score is missing: %(name)s.") % {"name": criterion})
            ratings.append(Rating(**keys, criterion_id=criterion.pk, score=int(fields[field])))
        for span in fields.get(panel.marks_field, "").split():
            start, end = map(int, span.split("-"))
            if not start < end <= len(panel.text):
                message = _("The marked passage %(span)s is outside the text's %(length)d characters.")
                raise InvalidInputError(message % {"span": span, "length": len(panel.text)})
            marks.append(Mark(**keys, start=start, end=end))
        if panel.revision_field:
            text = fields.get(panel.revision_field, panel.text)
            if not text.strip():
                raise MissingAnswerError(
                    panel.revision_field, _("The edit box is empty. Restore or rewrite the text.")
                )
            # A <textarea> normalizes line breaks, which is not a revision.
            if _normalize_text(text) != _normalize_text(panel.text):
                revisions.append(Revision(**keys, explanation_id=panel.explanation_id, text=text))
    return ratings, marks, revisions


def _normalize_text(text: str) -> str:
    return text.strip().replace("\r\n", "\n").replace("\r", "\n")
