"""Practice cases: every rater scores them first, and is then shown the reference scores."""

from collections.abc import Mapping

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, InvalidStateError
from reviewapp.audit.services import record_event
from reviewapp.models import Arm, Case, Criterion, Recording, Reference, Study, User
from reviewapp.models.answers import SCORES
from reviewapp.studies.services import assignments


def list_practice_candidates(study: Study) -> QuerySet[Recording]:
    """Return the recordings that every source explains, with participants who are not in `study` first.

    A superseded take is included only if it is already a practice case, so that the case can be removed.
    """
    regular_cases = study.cases.filter(practice=False).values("recording__visit__participant")
    practice_ids = study.cases.filter(practice=True).values("recording")
    rows = Recording._base_manager.filter(Q(superseded=False) | Q(pk__in=practice_ids))
    rows = rows.annotate(in_study=Q(visit__participant__in=regular_cases))
    for source in study.arms.values_list("source", flat=True):
        rows = rows.filter(explanations__source=source)
    return rows.order_by("in_study", "corpus__name", "code")


@transaction.atomic
def set_practice_case(
    *,
    study: Study,
    recording: Recording,
    references: Mapping[tuple[Arm, Criterion], tuple[int, str]],
    take_out_of_study: bool = False,
    actor: User | None,
) -> Case:
    """Add a practice case, or replace its references: a score and feedback for each source and criterion."""
    _check_unopened(study)
    arms, criteria = list(study.arms.all()), list(study.criteria.all())
    if recording.explanations.filter(source__in=[arm.source_id for arm in arms]).count() < len(arms):
        raise InvalidInputError(_("A practice case needs an explanation from every source in the study."))
    expected_keys = {(arm, criterion) for arm in arms for criterion in criteria}
    if set(references) != expected_keys or any(
        score not in SCORES for score, _feedback in references.values()
    ):
        raise InvalidInputError(
            _("A practice case needs a reference score, 1 to 5, for each source and criterion.")
        )

    regular_cases = study.cases.filter(practice=False)
    participant_cases = regular_cases.filter(recording__visit__participant=recording.visit.participant_id)
    if count := participant_cases.count():
        if not take_out_of_study:
            raise InvalidStateError(
                _("This participant has %(count)d cases in the study. Practice would sway their scores.")
                % {"count": count}
            )
        if count == regular_cases.count():
            raise InvalidStateError(_("The study would have no case left."))
        raters = assignments.get_study_raters(study)
        participant_cases.delete()
        Study.objects.filter(pk=study.pk).update(is_assigned=False)
        transaction.on_commit(lambda: assignments.assign_all_cases(study, raters))

    case, _created = Case.objects.get_or_create(study=study, recording=recording, practice=True)
    case.references.all().delete()
    Reference.objects.bulk_create(
        Reference(case=case, arm=arm, criterion=criterion, score=score, feedback=feedback)
        for (arm, criterion), (score, feedback) in references.items()
    )
    assignments.assign_practice_cases(study)
    record_event(actor, "study.practice_set", study)
    return case


@transaction.atomic
def remove_practice_case(*, study: Study, recording: Recording, actor: User | None) -> None:
    _check_unopened(study)
    study.cases.filter(practice=True, recording=recording).delete()
    record_event(actor, "study.practice_removed", study)


def _check_unopened(study: Study) -> None:
    assignments.check_assigned(study)
    if not Study.objects.filter(pk=study.pk, state=Study.State.DRAFT).exists():
        raise InvalidStateError(_("Practice cases cannot change once the study has opened."))
