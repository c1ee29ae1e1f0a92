"""The order and the state of a rater's review steps.

A case has one step, or one step per source in a blinded study. States are computed from the submissions and
never stored.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from itertools import chain
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from modeling.grouping import group_by
from modeling.sampling.case_assignment import get_williams_order
from reviewapp.models import Arm, Assignment, Study
from reviewapp.models.answers import CASE_ENDING_SCOPES, FlagScope

# Base querysets are built once, because cloning one costs less than resolving its joins per request.
ARMS = Arm.objects.select_related("source", "study")
CASE_ROWS = Assignment.objects.order_by(
    "case__study", "-case__practice", "pk", "submissions__pk"
).values_list(
    *("case__study", "submissions__step", "submissions__flag_scope"),
    # The leading fields of `AssignedCase`, in its order.
    *("pk", "public_id", "rater", "turn", "moved", "case", "case__practice", "case__recording"),
    "case__recording__visit__participant",
)


class StepState(Enum):
    MOVED = auto()  # hidden: the case was moved to another rater
    AWAITING_PRACTICE = auto()  # hidden until the rater has submitted every practice case
    HELD_BACK = auto()  # hidden until the participant's blind steps are submitted
    PENDING = auto()  # visible and not submitted
    SUBMITTED = auto()  # visible, and can be amended
    FINAL = auto()  # visible and read-only: the rater has since seen the label or the reference scores


class Outcome(StrEnum):
    """The two kinds of submission that affect step states differently."""

    SCORES = "scores"  # also a flag on one explanation
    FLAG = "flag"  # a flag that ends the case


@dataclass(frozen=True, slots=True)
class StudyDesign:
    study: Study
    arms: list[Arm]
    blind_step_count: int  # the steps with higher numbers are held back

    @property
    def holds_back(self) -> bool:
        return self.blind_step_count < self.study.steps


@dataclass(slots=True)
class AssignedCase:
    assignment_id: int
    public_id: UUID
    rater_id: int
    turn: int
    moved: bool
    case_id: int
    practice: bool
    recording_id: int
    participant_id: int
    design: StudyDesign
    flag_scopes: dict[int, str]  # the newest submission's `flag_scope`, by step number
    number: int = 0  # 1-based, among the rater's loaded practice or regular cases of the study

    @property
    def step_count(self) -> int:
        """The number of steps, excluding those that a flag skips."""
        step_count = self.design.study.steps
        for number, scope in self.flag_scopes.items():
            if scope in CASE_ENDING_SCOPES and number < step_count:
                step_count = number
        return step_count

    @property
    def finished(self) -> bool:
        return self.step_count in self.flag_scopes  # steps are submitted in order

    @property
    def recording_flagged(self) -> bool:
        return FlagScope.RECORDING in self.flag_scopes.values()

    def get_arms(self, step_number: int) -> list[Arm]:
        return get_arms_by_step(self.design.arms, self.design.study.blinded, self.turn)[step_number - 1]


@dataclass(frozen=True, slots=True)
class ReviewStep:
    case: AssignedCase
    number: int
    state: StepState

    @property
    def id(self) -> str:
        return str(self.case.public_id) if self.is_only_step else f"{self.case.public_id}/{self.number}"

    @property
    def url(self) -> str:
        return f"/review/{self.id}/"

    @property
    def is_only_step(self) -> bool:
        return self.case.design.study.steps == 1

    @property
    def practice(self) -> bool:
        return self.case.practice

    @property
    def visible(self) -> bool:
        return self.state is StepState.PENDING or self.submitted

    @property
    def submitted(self) -> bool:
        return self.state in (StepState.SUBMITTED, StepState.FINAL)

    @property
    def final(self) -> bool:
        return self.state is StepState.FINAL


class StepSequence:
    """The steps of the assignments that match the filter, in review order. Steps are built on demand.

    With each assignment, the filter must match that rater's practice cases and their other cases of the same
    participant, because these determine its states.
    """

    def __init__(self, *conditions: Q, **lookups: object) -> None:
        self.cases = _load_cases(CASE_ROWS.filter(*conditions, **lookups))
        self._practice_cases = [case for case in self.cases if case.practice]
        self._groups = group_by(self.cases, _get_group_key)

    def __iter__(self) -> Iterator[ReviewStep]:
        return chain.from_iterable(map(self._build_steps, self._groups.values()))

    def get_case_steps(self, public_id: UUID) -> list[ReviewStep]:
        """Return the steps of one case by number, or an empty list if it is not loaded."""
        for case in self.cases:
            if case.public_id == public_id:
                return [step for step in self._build_steps(self._get_group(case)) if step.case is case]
        return []

    def find_next_step(self, current: ReviewStep | None = None) -> ReviewStep | None:
        """Return the first pending step after `current`, wrapping around to skipped steps."""
        groups = list(self._groups.values())
        steps = iter(self)
        if current:
            index = list(self._groups).index(_get_group_key(current.case))
            siblings = self._build_steps(groups[index])
            offset = [step.id for step in siblings].index(current.id)
            others = chain.from_iterable(map(self._build_steps, groups[index + 1 :] + groups[:index]))
            steps = chain(siblings[offset + 1 :], others, siblings[:offset])
        return next((step for step in steps if step.state is StepState.PENDING), None)

    def get_finalizing_outcomes(
        self, step: ReviewStep, preceding: Iterable[ReviewStep] = ()
    ) -> list[Outcome]:
        """Return the outcomes of submitting `step` that make any scores final.

        Assumes that the case's earlier steps and the `preceding` steps are submitted first.
        """
        if step.final:
            return []
        if step.practice:
            return [Outcome.SCORES]
        if not step.case.design.holds_back:
            return []
        group = {
            case.public_id: replace(case, flag_scopes=dict(case.flag_scopes))
            for case in self._get_group(step.case)
        }
        assumed = [(other.case.public_id, other.number) for other in preceding]
        for public_id, number in [*assumed, *((step.case.public_id, n) for n in range(1, step.number))]:
            if public_id in group:
                group[public_id].flag_scopes.setdefault(number, "")
        if _is_label_revealed(group.values()):
            return []
        outcomes = []
        for outcome, scope in ((Outcome.SCORES, ""), (Outcome.FLAG, FlagScope.RECORDING)):
            group[step.case.public_id].flag_scopes[step.number] = scope
            if _is_label_revealed(group.values()):
                outcomes.append(outcome)
        return outcomes

    def get_revealed_pairs(self) -> set[tuple[int, int]]:
        """Return the (participant ID, rater ID) pairs whose held-back steps have been revealed."""
        revealed = filter(_is_label_revealed, self._groups.values())
        return {(group[0].participant_id, group[0].rater_id) for group in revealed}

    def _get_group(self, case: AssignedCase) -> list[AssignedCase]:
        return self._groups[_get_group_key(case)]

    def _build_steps(self, group: list[AssignedCase]) -> list[ReviewStep]:
        """Return the group's blind steps, then its held-back steps."""
        design, revealed = group[0].design, _is_label_revealed(group)
        awaiting_practice = not group[0].practice and any(
            case.design is design and case.rater_id == group[0].rater_id and not case.finished
            for case in self._practice_cases
        )
        blind_steps: list[ReviewStep] = []
        held_back_steps: list[ReviewStep] = []
        for case in group:
            for number in range(1, case.step_count + 1):
                blind = number <= design.blind_step_count
                if case.moved:
                    state = StepState.MOVED
                elif awaiting_practice:
                    state = StepState.AWAITING_PRACTICE
                elif not blind and not revealed:
                    state = StepState.HELD_BACK
                elif number not in case.flag_scopes:
                    state = StepState.PENDING
                elif case.practice or (blind and revealed):
                    state = StepState.FINAL
                else:
                    state = StepState.SUBMITTED
                (blind_steps if blind else held_back_steps).append(ReviewStep(case, number, state))
        # In reverse case order, so that the rater continues with the recording that they heard last.
        return blind_steps + sorted(held_back_steps, key=lambda step: -step.case.assignment_id)


def get_held_back_arms(arms: Sequence[Arm]) -> list[Arm]:
    """Return the arms that a blinded study shows last: those that saw the label, unless all arms did."""
    label_arms = [arm for arm in arms if arm.source.saw_label]
    return label_arms if len(label_arms) < len(arms) else []


def get_arms_by_step(arms: Sequence[Arm], blinded: bool, turn: int) -> list[list[Arm]]:
    """Return the arms on each step of a case."""
    if not blinded:
        return [list(arms)]
    held_back_arms = get_held_back_arms(arms)
    blind_arms = [arm for arm in arms if arm not in held_back_arms]
    return [[arm] for arm in get_williams_order(blind_arms, turn) + get_williams_order(held_back_arms, turn)]


def load_designs(study_ids: Collection[int]) -> dict[int, StudyDesign]:
    arms_by_study = group_by(ARMS.filter(study__in=study_ids), lambda arm: arm.study)
    return {
        study.pk: StudyDesign(
            study, arms, study.steps - (len(get_held_back_arms(arms)) if study.blinded else 0)
        )
        for study, arms in arms_by_study.items()
    }


def _load_cases(rows: QuerySet[Assignment, Any]) -> list[AssignedCase]:
    designs = load_designs({study_id for study_id, *_ in rows})
    cases: list[AssignedCase] = []
    case_counts: Counter[tuple[int, int, bool]] = Counter()
    previous_values = None
    for study_id, step_number, flag_scope, *values in rows:
        if values != previous_values:  # an assignment has one row per submission
            case, previous_values = AssignedCase(*values, designs[study_id], {}), values  # type: ignore[call-arg]
            key = study_id, case.rater_id, case.practice
            case.number = case_counts[key] = case_counts.get(key, 0) + 1
            cases.append(case)
        if step_number:
            case.flag_scopes[step_number] = flag_scope  # an amendment sorts after the submission it replaces
    return cases


def _get_group_key(case: AssignedCase) -> tuple[int, ...]:
    """A rater's cases of one participant form a group if the study holds steps back."""
    if case.design.holds_back:
        return case.design.study.pk, case.rater_id, case.participant_id
    return (case.assignment_id,)


def _is_label_revealed(group: Collection[AssignedCase]) -> bool:
    """Return whether the group has a held-back step and all of its blind steps are submitted."""
    return any(case.step_count > case.design.blind_step_count for case in group) and all(
        min(case.step_count, case.design.blind_step_count) in case.flag_scopes for case in group
    )
