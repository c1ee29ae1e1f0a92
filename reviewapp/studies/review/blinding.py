"""The only module that decides which data a rater receives.

Templates get the values below. None of them references a recording or an explanation row, so a template
cannot reach a label, test score, file name or participant code. `Explanation.trained_on` is omitted too,
because it would suggest that the stated category is the true label.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from uuid import UUID

from django.db.models import Q
from django.http import Http404
from django.utils.translation import gettext as _

from modeling.grouping import group_by
from modeling.text import stated_category
from modeling.text.quotes import Quote, QuoteFinder
from reviewapp.models import (
    Assignment,
    Case,
    Criterion,
    Draft,
    Explanation,
    Recording,
    Reference,
    Study,
    User,
)
from reviewapp.models.answers import FlagScope
from reviewapp.models.common import Label, select_localized_text
from reviewapp.studies.review.steps import Outcome, ReviewStep, StepSequence, StepState

# Base querysets are built once, because cloning one costs less than resolving its joins per request.
RELEASED = ~Q(case__study__state=Study.State.DRAFT)
VISIBLE_ASSIGNMENTS = Assignment.objects.filter(RELEASED, moved=False)
GROUP_KEYS = VISIBLE_ASSIGNMENTS.values_list("case__study", "case__recording__visit__participant").order_by()
EXPLANATION_ROWS = Explanation.objects.values_list("source", "pk", "prediction", "text", "cut").order_by()
PINNED_FIELDS = ("instruction", "picture", "segments", "machine_transcript")
EVIDENCE_ROWS = Case.objects.values_list(
    *("recording__task__name", "recording__task__name_en", "recording__seconds", "recording__peaks"),
    *("recording__pauses", *PINNED_FIELDS),
)


@dataclass
class Panel:
    """One explanation under review. Its form fields are named by its 1-based index on the page."""

    arm_id: int
    explanation_id: int
    source: str  # only a number in a blinded study
    prediction: str
    text: str
    cut: bool
    score_fields: dict[str, Criterion]
    revision_field: str | None
    marks_field: str
    flag_value: str  # the value of the `flag_scope` field that flags this explanation
    quotes: list[Quote]
    feedback: dict[str, tuple[int, str]]  # reference score and feedback by score field, after a practice step

    @cached_property
    def category(self) -> Label | None:
        """The stored prediction, or else the category that `text`, which the rater sees anyway, states."""
        category = self.prediction or stated_category(self.text)
        return Label(category) if category else None


@dataclass(frozen=True)
class FlagChoice:
    value: str
    label: str
    consequence: str
    selected: bool


@dataclass(frozen=True)
class ReviewContent:
    """The part of a step that is needed to validate and store its answers."""

    step: ReviewStep
    rater: User
    open: bool
    criteria: list[Criterion]
    panels: list[Panel]
    draft: Draft | None
    finalizing_outcomes: list[Outcome]

    @property
    def editable(self) -> bool:
        return self.open and not self.step.final

    @property
    def finality(self) -> str:
        return " ".join(self.finalizing_outcomes)

    @property
    def finality_notice(self) -> str:
        if self.step.practice:
            return _("Once you have submitted this practice page, its scores are final.")
        return _(
            "Once you have submitted this, the scores that you have given for this speaker so far are final."
        )


@dataclass(frozen=True)
class ReviewPage(ReviewContent):
    """One step of a case, with the evidence that its rater may see."""

    number: int  # the case's 1-based number among this rater's cases in the study
    study: str
    task: str
    instruction: str
    picture: str
    segments: list[dict]
    machine_transcript: bool
    seconds: float
    peaks: bytes
    pauses: list[list[float]]

    @property
    def excluded(self) -> bool:
        """Whether a recording flag on a later step excludes this step's scores."""
        case = self.step.case
        return case.recording_flagged and case.flag_scopes.get(self.step.number) != FlagScope.RECORDING

    @property
    def flag_choices(self) -> list[FlagChoice]:
        selected = self.draft.fields.get("flag_scope") if self.draft else None
        consequence = _("None of your scores for this case will count, including those on earlier pages.")
        if self.step.is_only_step:
            consequence = _("Only the reason will be submitted, with no scores.")
        choices = [(FlagScope.RECORDING.value, str(FlagScope.RECORDING.label), consequence)]
        consequence = _("Only this explanation is excluded. Your scores for the others count.")
        for panel in self.panels:
            label = _("This explanation") if len(self.panels) == 1 else panel.source
            choices.append((panel.flag_value, label, consequence))
        if selected == FlagScope.REMAINING:
            consequence = _("Your scores on earlier pages count.")
            choices.append((FlagScope.REMAINING.value, str(FlagScope.REMAINING.label), consequence))
        return [FlagChoice(*choice, choice[0] == (selected or FlagScope.RECORDING)) for choice in choices]


@dataclass(frozen=True)
class CaseListEntry:
    number: int
    practice: bool
    study: str
    open: bool
    task: str
    seconds: float
    steps: list[ReviewStep]  # the visible steps, up to the first pending one
    finished: bool
    flagged: bool  # the recording
    explanation_flagged: bool
    unsubmitted_changes: bool


class ReviewQueue:
    """A rater's steps, loaded once per request. A step that is not visible raises `Http404`."""

    def __init__(self, rater: User, *conditions: Q, **lookups: object) -> None:
        self.rater = rater
        self._steps = StepSequence(*conditions, rater=rater.pk, **lookups)
        self._criteria: dict[int, list[Criterion]] = {}

    @classmethod
    def load_open_studies(cls, rater: User) -> ReviewQueue:
        return cls(rater, case__study__state=Study.State.OPEN)

    @classmethod
    def load_with_case(cls, rater: User, public_id: UUID) -> ReviewQueue:
        """Load the open studies, and the study of case `public_id` if it is closed."""
        queue = cls.load_open_studies(rater)
        if queue._steps.get_case_steps(public_id):
            return queue
        study_id, _participant_id = _get_group_key(rater, public_id)
        return cls(rater, Q(case__study=study_id) | Q(case__study__state=Study.State.OPEN))

    def get_step(self, public_id: UUID, number: int) -> ReviewStep:
        for step in self._steps.get_case_steps(public_id):
            if step.number == number and step.visible:
                return step
        raise Http404

    def find_pending_step(self, public_id: UUID) -> ReviewStep | None:
        """Return the first pending step of case `public_id`, if its study is open."""
        steps = self._steps.get_case_steps(public_id)
        return next((step for step in steps if step.state is StepState.PENDING and _is_open(step)), None)

    def find_next_step(self, current: ReviewStep | None = None) -> ReviewStep | None:
        return self._steps.find_next_step(current)

    def get_progress(self) -> dict[str, int]:
        finished = [
            case.finished
            for case in self._steps.cases
            if not case.practice and not case.moved and case.design.study.state == Study.State.OPEN
        ]
        return {"total": len(finished), "finished": sum(finished)}

    def get_content(self, step: ReviewStep, preceding: Iterable[ReviewStep] = ()) -> ReviewContent:
        """`preceding` are the steps that will be submitted before the rater sees this one."""
        drafts = Draft.objects.filter(assignment=step.case.assignment_id, step=step.number)
        return ReviewContent(
            step=step,
            rater=self.rater,
            open=_is_open(step),
            criteria=self._get_criteria(step),
            panels=self._build_panels(step),
            draft=next(iter(drafts), None),
            finalizing_outcomes=self._steps.get_finalizing_outcomes(step, preceding)
            if _is_open(step)
            else [],
        )

    def get_page(self, step: ReviewStep, preceding: Iterable[ReviewStep] = ()) -> ReviewPage:
        return _build_page(self.get_content(step, preceding))

    def _get_criteria(self, step: ReviewStep) -> list[Criterion]:
        study_id = step.case.design.study.pk
        if study_id not in self._criteria:
            self._criteria[study_id] = list(Criterion.objects.filter(study=study_id))
        return self._criteria[study_id]

    def _build_panels(self, step: ReviewStep) -> list[Panel]:
        study, arms, panels = step.case.design.study, step.case.get_arms(step.number), []
        rows = EXPLANATION_ROWS.filter(
            recording=step.case.recording_id, source__in=[arm.source_id for arm in arms]
        )
        explanations = {row[0]: row for row in rows}
        anonymous_title = _("Explanation %(number)d of %(count)d") % {
            "number": step.number,
            "count": study.steps,
        }
        for index, arm in enumerate(arms, 1):
            _source_id, explanation_id, prediction, text, cut = explanations[arm.source_id]
            panel = Panel(
                arm_id=arm.pk,
                explanation_id=explanation_id,
                source=anonymous_title if study.blinded else arm.source.name,
                prediction=prediction,
                text=text,
                cut=cut,
                score_fields={
                    f"score-{index}-{criterion.key}": criterion for criterion in self._get_criteria(step)
                },
                revision_field=f"revision-{index}" if arm.revisable else None,
                marks_field=f"marks-{index}",
                flag_value=f"{FlagScope.EXPLANATION}-{index}",
                quotes=[],
                feedback={},
            )
            panels.append(panel)
        return panels


class PreviewQueue(ReviewQueue):
    """A rater's steps in one study, for an admin, as if nothing had been submitted."""

    def __init__(self, rater: User, study: Study) -> None:
        super().__init__(rater, case__study=study.pk)
        for case in self._steps.cases:
            case.flag_scopes.clear()
        # A practice step appears twice: pending, then final with its feedback.
        self.steps = [
            ReviewStep(step.case, step.number, state)
            for step in self._steps
            if step.state is not StepState.MOVED
            for state in ((StepState.PENDING, StepState.FINAL) if step.practice else (StepState.PENDING,))
        ]

    def get_preview_page(self, index: int, case: Case) -> ReviewPage:
        """`case` supplies the `PINNED_FIELDS`, which are not stored until the study opens."""
        step = self.steps[index]
        content = ReviewContent(
            step=step,
            rater=self.rater,
            open=True,
            criteria=self._get_criteria(step),
            panels=self._build_panels(step),
            draft=None,
            finalizing_outcomes=self._steps.get_finalizing_outcomes(step, self.steps[:index]),
        )
        return _build_page(content, case)


def get_review_content(rater: User, public_id: UUID, number: int = 1) -> ReviewContent:
    """Return one step's content, loading only the cases that determine its state."""
    study_id, participant_id = _get_group_key(rater, public_id)
    related = Q(case__recording__visit__participant=participant_id) | Q(case__practice=True)
    queue = ReviewQueue(rater, related, case__study=study_id)
    return queue.get_content(queue.get_step(public_id, number))


def get_recording(rater: User, public_id: UUID) -> Recording:
    """Return the case's recording, for serving its audio only."""
    assignments = VISIBLE_ASSIGNMENTS.filter(rater=rater.pk, public_id=public_id)
    for assignment in assignments.select_related("case__recording"):
        return assignment.case.recording
    raise Http404


def check_picture(rater: User, name: str) -> None:
    if not VISIBLE_ASSIGNMENTS.filter(rater=rater.pk, case__picture=name).exists():
        raise Http404


def list_cases(rater: User) -> list[CaseListEntry]:
    """Return the rater's cases, those of the newest study first."""
    steps_by_assignment = group_by(
        StepSequence(RELEASED, rater=rater.pk), lambda step: step.case.assignment_id
    )
    drafts = Draft.objects.filter(assignment__rater=rater, submitted=False)
    unsubmitted = set(drafts.values_list("assignment", "step"))
    rows = VISIBLE_ASSIGNMENTS.filter(rater=rater.pk).order_by("-case__study", "-case__practice", "pk")
    entries = []
    for pk, task_name, task_name_en, seconds in rows.values_list(
        "pk", "case__recording__task__name", "case__recording__task__name_en", "case__recording__seconds"
    ):
        if not (steps := steps_by_assignment[pk]):  # assigned between the two queries
            continue
        case = steps[0].case
        reached_steps = steps[: sum(step.submitted for step in steps) + 1]
        entry = CaseListEntry(
            number=case.number,
            practice=case.practice,
            study=case.design.study.name,
            open=_is_open(steps[0]),
            task=select_localized_text(task_name, task_name_en),
            seconds=seconds,
            steps=[step for step in reached_steps if step.visible],
            finished=case.finished,
            flagged=case.recording_flagged,
            explanation_flagged=not case.recording_flagged and any(case.flag_scopes.values()),
            unsubmitted_changes=any((pk, step.number) in unsubmitted and not step.final for step in steps),
        )
        entries.append(entry)
    return entries


def _is_open(step: ReviewStep) -> bool:
    return step.case.design.study.state == Study.State.OPEN


def _get_group_key(rater: User, public_id: UUID) -> tuple[int, int]:
    """Return the study ID and the participant ID of a case that is visible to `rater`."""
    for key in GROUP_KEYS.filter(rater=rater.pk, public_id=public_id):
        return key
    raise Http404


def _build_page(content: ReviewContent, pinned_case: Case | None = None) -> ReviewPage:
    """Add the evidence to `content`, and the quotes and feedback to its panels."""
    step, study = content.step, content.step.case.design.study
    for row in EVIDENCE_ROWS.filter(pk=step.case.case_id):
        task_name, task_name_en, seconds, peaks, pauses, *pinned_values = row
        break
    else:  # the participant was withdrawn during the request
        raise Http404
    if pinned_case:
        pinned_values = [getattr(pinned_case, name) for name in PINNED_FIELDS]
    instruction, picture, segments, machine_transcript = pinned_values
    # Without a transcript, every quote would be reported as not found.
    if study.quote_links and segments:
        finder = QuoteFinder([segment["text"] for segment in segments])
        for panel in content.panels:
            panel.quotes = finder.find_quotes(panel.text)
    if step.practice and step.submitted:
        for panel in content.panels:
            field_names = {criterion.pk: name for name, criterion in panel.score_fields.items()}
            for reference in Reference.objects.filter(case=step.case.case_id, arm=panel.arm_id):
                panel.feedback[field_names[reference.criterion_id]] = reference.score, reference.feedback
    return ReviewPage(
        **vars(content),
        number=step.case.number,
        study=study.name,
        task=select_localized_text(task_name, task_name_en),
        instruction=instruction,
        picture=picture,
        segments=segments,
        machine_transcript=machine_transcript,
        seconds=seconds,
        peaks=bytes(peaks),
        pauses=pauses,
    )
