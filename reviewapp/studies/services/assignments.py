"""Assign a study's cases to raters."""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Max, Q, QuerySet
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, InvalidStateError
from modeling.sampling.case_assignment import assign_cases
from reviewapp.audit.services import record_event
from reviewapp.core.db import bulk
from reviewapp.models import Assignment, Case, Draft, Study, User
from reviewapp.studies.review.steps import StepSequence
from reviewapp.studies.services.batches import write_in_batches


class CaseSummary(NamedTuple):
    """The fields of a case that its assignment depends on."""

    pk: int
    task: str
    participant: int


class ReassignmentCounts(NamedTuple):
    moved: int
    stayed: int  # cases for which none of the raters was eligible


type Pair = tuple[CaseSummary, int]  # a case and a rater ID


def reassign_unfinished_cases(
    *, study: Study, from_rater: User, raters: Sequence[User], actor: User | None
) -> ReassignmentCounts:
    """Move the unfinished cases of `from_rater` to `raters`, and delete their drafts.

    Each batch of cases moves atomically, so repeating an interrupted call moves the remaining ones.
    """
    check_raters(raters)
    check_assigned(study)
    if from_rater in raters:
        raise InvalidInputError(_("Cases cannot be moved to the rater who is leaving."))
    own_assignments = Assignment.objects.filter(case__study=study, rater=from_rater)
    unfinished = own_assignments.filter_unfinished()
    cases = _load_case_tasks(Case.objects.filter(assignments__in=unfinished).order_by("assignments"))
    if not cases:
        raise InvalidStateError(_("%(name)s has no unfinished cases in this study.") % {"name": from_rater})
    rater_ids = _sort_rater_ids(raters)
    excluded_pairs = _find_excluded_pairs(study, [(case, pk) for case in cases for pk in rater_ids], Q())
    pairs = assign_cases(cases, rater_ids, study.seed, excluded_pairs=excluded_pairs)
    if not pairs:
        raise InvalidStateError(
            _("None of these raters can take the cases: they have them already, or have seen the label.")
        )
    turns, moved_ids = _plan_turns(study, pairs, rater_ids), list[int]()

    def move_batch(batch: Sequence[Pair]) -> None:
        check_assigned(study)
        scope = Q(case__recording__visit__participant__in={case.participant for case, _rater in batch})
        excluded = _find_excluded_pairs(study, batch, scope)
        movable = unfinished.filter(case__in=[pair[0].pk for pair in batch if pair not in excluded])
        case_ids = set(movable.values_list("case", flat=True))
        outgoing = own_assignments.filter(case__in=case_ids)
        is_draft = Study.objects.filter(pk=study.pk, state=Study.State.DRAFT).exists()
        if study.blinded and not is_draft:
            Draft.objects.filter(assignment__in=outgoing, submitted=False).delete()
            outgoing.update(moved=True)
        else:
            outgoing.delete()
        _insert_assignments([pair for pair in batch if pair[0].pk in case_ids], turns)
        if is_draft:
            own_assignments.filter(case__practice=True).delete()
        assign_practice_cases(study)
        if case_ids and not moved_ids:
            record_event(actor, "study.cases_moved", study)
        moved_ids.extend(case_ids)

    write_in_batches(_sort_pairs(study, pairs), move_batch)
    return ReassignmentCounts(len(moved_ids), len(cases) - len(moved_ids))


def get_study_raters(study: Study) -> list[User]:
    """Return the raters who have a case that is neither moved nor a practice case."""
    assignments = Assignment.objects.filter(case__study=study).filter_counted()
    return list(User.objects.filter(pk__in=assignments.values("rater")))


def assign_all_cases(study: Study, raters: Sequence[User]) -> None:
    """Replace the assignments of a draft study whose `is_assigned` is false, and then set that field."""
    previous_ids = Assignment.objects.filter(case__study=study).values_list("pk", flat=True)
    write_in_batches(previous_ids, lambda batch: Assignment.objects.filter(pk__in=batch).delete())
    cases = _load_case_tasks(study.cases.filter(practice=False).order_by("pk"))
    rater_ids = _sort_rater_ids(raters)
    raters_per_case = min(study.raters_per_shared_case, len(rater_ids))
    shared_count = math.ceil(len(cases) * study.overlap / 100) if raters_per_case > 1 else 0
    pairs = assign_cases(
        cases, rater_ids, study.seed, shared_count=shared_count, raters_per_case=raters_per_case
    )
    turns = _plan_turns(study, pairs, rater_ids)
    write_in_batches(_sort_pairs(study, pairs), lambda batch: _insert_assignments(batch, turns))
    assign_practice_cases(study)
    study.is_assigned = True
    Study.objects.filter(pk=study.pk).update(is_assigned=True)


def assign_practice_cases(study: Study) -> None:
    """Assign every practice case to every rater of `study` who does not have it yet."""
    cases = study.cases.filter(practice=True).order_by("pk")
    raters = get_study_raters(study) if cases else []
    Assignment.objects.bulk_create(
        (
            Assignment(case=case, rater=rater, turn=case_index + rater_index)
            for case_index, case in enumerate(cases)
            for rater_index, rater in enumerate(raters)
        ),
        ignore_conflicts=True,
    )


def check_raters(raters: Sequence[User]) -> None:
    if not raters or not set(raters) <= set(User.objects.filter_active_raters()):
        raise InvalidInputError(_("Choose at least one rater. Admins and disabled accounts cannot rate."))


def check_assigned(study: Study) -> None:
    if not Study.objects.filter(pk=study.pk, is_assigned=True).exists():
        raise InvalidStateError(
            _(
                "This study's cases are not all assigned yet. If that does not change within a few minutes, "
                "the operation was interrupted: delete the study and create it again."
            )
        )


def _sort_rater_ids(raters: Sequence[User]) -> list[int]:
    """Sort by user name, so that the seed alone determines the assignments."""
    return [rater.pk for rater in sorted(set(raters), key=str)]


def _load_case_tasks(cases: QuerySet[Case]) -> dict[CaseSummary, str]:
    rows = cases.values_list("pk", "recording__task__code", "recording__visit__participant")
    return {case: case.task for case in map(CaseSummary._make, rows)}


def _find_excluded_pairs(study: Study, pairs: Sequence[Pair], scope: Q) -> set[Pair]:
    """Return the `pairs` whose rater has that case, or has seen a held-back step of its participant.

    `scope` must match all assignments of the participants in `pairs`.
    """
    scope &= Q(case__study=study, rater__in={rater for _case, rater in pairs})
    assigned = set(Assignment.objects.filter(scope, moved=False).values_list("case", "rater"))
    revealed = StepSequence(scope).get_revealed_pairs() if study.blinded else set()
    return {
        (case, rater)
        for case, rater in pairs
        if (case.pk, rater) in assigned or (case.participant, rater) in revealed
    }


def _sort_pairs(study: Study, pairs: list[Pair]) -> list[Pair]:
    """In a blinded study, make a rater's cases of one participant consecutive."""
    ranks: dict[tuple[int, int], int] = {}
    if not study.blinded:
        return pairs
    return sorted(pairs, key=lambda pair: ranks.setdefault((pair[0].participant, pair[1]), len(ranks)))


def _insert_assignments(pairs: Sequence[Pair], turns: dict[Pair, int]) -> None:
    """Skip the cases that a withdrawal has deleted. A case that returns to a rater keeps its submissions."""
    case_ids = set(
        Case.objects.filter(pk__in=[case.pk for case, _rater in pairs]).values_list("pk", flat=True)
    )
    moved = Assignment.objects.filter(case__in=case_ids, moved=True)
    moved_ids = {(case, rater): pk for case, rater, pk in moved.values_list("case", "rater", "pk")}
    returning_ids = [moved_ids[case.pk, rater] for case, rater in pairs if (case.pk, rater) in moved_ids]
    Assignment.objects.filter(pk__in=returning_ids).update(moved=False)
    bulk.insert_rows(
        Assignment,
        (
            {"case_id": case.pk, "rater_id": rater, "turn": turns[case, rater]}
            for case, rater in pairs
            if case.pk in case_ids and (case.pk, rater) not in moved_ids
        ),
    )


def _plan_turns(study: Study, pairs: list[Pair], rater_ids: list[int]) -> dict[Pair, int]:
    """Number `pairs` consecutively by rater and task, which balances the source order within each."""
    counted = Assignment.objects.filter(case__study=study).filter_counted().order_by()
    last_turns = dict(counted.values_list("rater").annotate(Max("turn")))
    # Without another shuffle, the source order would alternate between consecutive cases.
    shuffled = random.Random(study.seed).sample(pairs, len(pairs))
    shuffled.sort(key=lambda pair: (rater_ids.index(pair[1]), pair[0].task))
    turns = {}
    for index, (case, rater) in enumerate(shuffled):
        turns[case, rater] = last_turns[rater] = last_turns.get(rater, index - 1) + 1
    return turns
