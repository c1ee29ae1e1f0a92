"""Create, open, close and delete studies."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from django.db import transaction
from django.db.models import Exists, JSONField, Min, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import Coalesce
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, InvalidStateError
from reviewapp.audit.services import record_event
from reviewapp.core.db import bulk
from reviewapp.corpora.services import speech_tasks
from reviewapp.models import (
    Arm,
    Case,
    Corpus,
    Criterion,
    PendingImport,
    Recording,
    Source,
    Study,
    Transcript,
    User,
)
from reviewapp.models.answers import SCORES
from reviewapp.studies.results.queries.exports import FIXED_COLUMNS
from reviewapp.studies.rubric import DEFAULT_CRITERIA
from reviewapp.studies.services import assignments
from reviewapp.studies.services.batches import write_in_batches


def create_study(
    *,
    name: str,
    splits: Sequence[tuple[Corpus, str]],
    arms: Sequence[tuple[Source, bool]],
    raters: Sequence[User],
    criteria: Sequence[Mapping[str, str]] = DEFAULT_CRITERIA,
    seed: int = 42,
    skip_incomplete: bool = False,
    blinded: bool = False,
    overlap: int = 0,
    raters_per_shared_case: int = 2,
    quote_links: bool = False,
    actor: User | None,
) -> Study:
    """Create a study and assign its cases. `arms` holds (source, is revisable) pairs, in display order.

    The defaults are the paper's protocol. `overlap` is a percentage of the cases.
    """
    sources = [source for source, _revisable in arms]
    if not sources or len(set(sources)) < len(sources):
        raise InvalidInputError(_("Choose at least one source, and each source only once."))
    assignments.check_raters(raters)
    if not 0 <= overlap <= 100 or (overlap and not 2 <= raters_per_shared_case <= len(set(raters))):
        raise InvalidInputError(
            _("Overlap is from 0 to 100 percent, and a shared case needs from two to all of the raters.")
        )
    _check_criteria(criteria)
    for corpus, _split in splits:
        PendingImport.require_none(corpus)
    recording_ids = _select_recording_ids(splits, sources, skip_incomplete)

    with transaction.atomic():
        if Study.objects.filter(name=name).exists():
            raise InvalidInputError(_("A study named “%(name)s” exists already.") % {"name": name})
        study = Study.objects.create(
            name=name,
            seed=seed,
            blinded=blinded,
            steps=len(arms) if blinded else 1,
            overlap=overlap,
            raters_per_shared_case=raters_per_shared_case,
            quote_links=quote_links,
            is_assigned=False,
        )
        Criterion.objects.bulk_create(Criterion(study=study, **fields) for fields in criteria)
        Arm.objects.bulk_create(
            Arm(study=study, source=source, position=position, revisable=revisable)
            for position, (source, revisable) in enumerate(arms, 1)
        )
        record_event(actor, "study.created", study)
    write_in_batches(recording_ids, lambda batch: _insert_cases(study, batch))
    assignments.assign_all_cases(study, raters)
    return study


def open_study(*, study: Study, actor: User | None) -> None:
    """Start or resume rating. The first opening pins each case's transcript, instruction and picture."""
    # Empty once the study has opened. Until then, no rater can see the values that a batch has pinned.
    draft_cases = study.cases.filter(study__state=Study.State.DRAFT)
    assignments.check_assigned(study)
    _check_pictures(draft_cases)
    case_ids = draft_cases.order_by("pk").values_list("pk", flat=True)
    write_in_batches(case_ids, lambda batch: _pin_cases(draft_cases.filter(pk__range=(batch[0], batch[-1]))))
    with transaction.atomic():
        assignments.check_assigned(study)
        _pin_cases(draft_cases.filter(practice=True))  # one may have been added since the first batch
        if (
            not Study.objects.filter(pk=study.pk)
            .exclude(state=Study.State.OPEN)
            .update(state=Study.State.OPEN)
        ):
            raise InvalidStateError(_("This study is already open."))
        study.refresh_from_db()
        record_event(actor, "study.opened", study)


@transaction.atomic
def close_study(*, study: Study, actor: User | None) -> None:
    """Stop accepting answers. Drafts are kept, because the study can be reopened."""
    if not Study.objects.filter(pk=study.pk, state=Study.State.OPEN).update(state=Study.State.CLOSED):
        raise InvalidStateError(_("Only an open study can be closed."))
    study.refresh_from_db()
    record_event(actor, "study.closed", study)


def delete_study(*, study: Study, actor: User | None) -> None:
    if not Study.objects.filter(pk=study.pk, state=Study.State.DRAFT).update(is_assigned=False):
        raise InvalidStateError(_("A study that has been opened cannot be deleted."))
    case_ids = study.cases.values_list("pk", flat=True)
    write_in_batches(case_ids, lambda batch: Case.objects.filter(pk__in=batch).delete())
    with transaction.atomic():
        record_event(actor, "study.deleted", study)
        study.delete()


def populate_case_preview(case: Case, get_material: Callable[[Recording], tuple[str, str]]) -> None:
    """Set the fields of `case` that opening its study would pin, without saving it."""
    pinned = _build_pinned_fields(*get_material(case.recording))
    vars(case).update(zip(pinned, Case.objects.values_list(*pinned.values()).get(pk=case.pk), strict=True))


def find_missing_pictures(cases: QuerySet[Case]) -> list[Recording]:
    """Return one recording for each corpus and task in `cases` that needs a picture and has none."""
    get_material = speech_tasks.load_material_lookup()
    return [
        recording
        for recording in _get_example_recordings(cases)
        if recording.task.needs_picture and not get_material(recording)[1]
    ]


def _insert_cases(study: Study, recording_ids: Sequence[int]) -> None:
    """Skip the recordings that a withdrawal has deleted since `recording_ids` was loaded."""
    if not Study.objects.filter(pk=study.pk).exists():
        raise InvalidStateError(_("The study was deleted while it was being created."))
    existing_ids = set(Recording.objects.filter(pk__in=recording_ids).values_list("pk", flat=True))
    bulk.insert_rows(
        Case, ({"study_id": study.pk, "recording_id": pk} for pk in recording_ids if pk in existing_ids)
    )


def _get_example_recordings(cases: QuerySet[Case]) -> QuerySet[Recording]:
    """Return one recording for each corpus and task in `cases`, even if it has since been superseded."""
    groups = cases.values("recording__corpus", "recording__task").annotate(first=Min("recording"))
    return (
        Recording._base_manager.filter(pk__in=groups.values("first"))
        .select_related("corpus", "task")
        .order_by("pk")
    )


def _build_pinned_fields(instruction: str, picture: str) -> dict[str, Any]:
    """Return SQL expressions, so that the database copies the transcripts."""
    transcript = Transcript.objects.filter(recording=OuterRef("recording"))
    return {
        "instruction": Value(instruction),
        "picture": Value(picture),
        "segments": Coalesce(Subquery(transcript.values("segments")), Value([], JSONField())),
        "machine_transcript": Exists(transcript.filter(origin=Transcript.Origin.MACHINE)),
    }


def _check_pictures(cases: QuerySet[Case]) -> None:
    if recordings := find_missing_pictures(cases):
        raise InvalidStateError(
            _("Upload the picture that participants saw before you open this study: %(tasks)s.")
            % {"tasks": ", ".join(f"{recording.task} ({recording.corpus})" for recording in recordings)}
        )


def _pin_cases(cases: QuerySet[Case]) -> None:
    _check_pictures(cases)
    get_material = speech_tasks.load_material_lookup()
    for recording in _get_example_recordings(cases):
        task_cases = cases.filter(recording__corpus=recording.corpus, recording__task=recording.task)
        task_cases.update(**_build_pinned_fields(*get_material(recording)))


def _select_recording_ids(
    splits: Sequence[tuple[Corpus, str]], sources: Sequence[Source], skip_incomplete: bool
) -> list[int]:
    in_splits = Q(pk__in=[])
    for corpus, split in splits:
        in_splits |= Q(corpus=corpus, visit__participant__split=split)
    recordings = Recording.objects.filter(in_splits).order_by("corpus__name", "code")
    codes = dict(recordings.values_list("pk", "code"))
    complete = set(codes)
    for source in sources:
        missing_ids = codes.keys() - source.explanations.values_list("recording", flat=True)
        if missing_ids and not skip_incomplete:
            example = next(code for pk, code in codes.items() if pk in missing_ids)
            raise InvalidInputError(
                _(
                    "“%(source)s” has no explanation for %(count)d of the chosen recordings, such as "
                    "%(code)s. Import the missing ones, or choose to leave those recordings out."
                )
                % {"source": source, "count": len(missing_ids), "code": example}
            )
        complete -= missing_ids
    if not complete:
        raise InvalidInputError(_("The chosen splits hold no recording that every source explains."))
    return [pk for pk in codes if pk in complete]


def _check_criteria(criteria: Sequence[Mapping[str, str]]) -> None:
    if not criteria:
        raise InvalidInputError(_("A study needs at least one criterion."))
    used_keys = {*FIXED_COLUMNS, "items"}  # a template would mistake that key for the method
    for criterion in criteria:
        if criterion["key"].lower() in used_keys:
            raise InvalidInputError(_("The column name “%(key)s” is already in use in exports.") % criterion)
        used_keys.add(criterion["key"].lower())
        for rubric in (criterion["rubric"], criterion.get("rubric_en") or criterion["rubric"]):
            lines = rubric.splitlines()
            if len(lines) != 1 + len(SCORES) or not all(line.strip() for line in lines):
                raise InvalidInputError(
                    _("The rubric of “%(name)s” needs six lines: the question, then scores 1 to 5.")
                    % criterion
                )
