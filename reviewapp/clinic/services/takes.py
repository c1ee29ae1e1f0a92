"""Store the takes of a phone, and choose the current take of each task.

No take is deleted. One that is not current has `Recording.superseded` set.
"""

from datetime import datetime
from functools import partial
from pathlib import Path

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from modeling.audio import quality
from modeling.errors import InvalidInputError, InvalidStateError, UserFacingError
from modeling.storage import hash_file
from reviewapp.audit.blocklist import check_not_withdrawn
from reviewapp.audit.services import record_event
from reviewapp.clinic.services.decoding import stage_audio_in_subprocess
from reviewapp.corpora.importing.services.imports import add_recording
from reviewapp.models import Recording, Registration, SpeechTask, User, Visit

MAX_TAKE_BYTES = 32 * 2**20
# An offline phone numbers its takes by adding 1 to the last sequence number that it received.
SEQUENCE_STEP = 1000


def get_latest_takes(visit: Visit) -> dict[str, Recording]:
    """Return the current take of each task, by task code."""
    takes = visit.recordings.select_related("task").order_by("sequence", "pk")
    return {take.task.code: take for take in takes}


def list_superseded_takes(visit: Visit) -> QuerySet[Recording]:
    return Recording._base_manager.filter(visit=visit, superseded=True).order_by("-sequence", "-pk")


@transaction.atomic
def allocate_sequence(registration: Registration) -> int:
    """Return a sequence number that is greater than that of every earlier take of the visit."""
    rows = Registration.objects.filter(pk=registration.pk)
    rows.update(last_sequence=F("last_sequence") + SEQUENCE_STEP)
    return rows.get().last_sequence


def save_take(
    *,
    registration: Registration,
    task: SpeechTask,
    source: Path,
    sequence: int | None,
    interrupted: bool,
    at: datetime | None,
) -> str:
    """Store a take, and return the reason for its rejection, or "". A repeated upload changes nothing.

    `sequence` orders the takes of a task, and defaults to the order of arrival. `at` is only displayed.
    """
    visit, checksum = registration.visit, hash_file(source)
    duplicates = Recording._base_manager.filter(visit=visit, task=task, sha256=checksum)
    if not duplicates.exists():
        try:
            if source.stat().st_size > MAX_TAKE_BYTES:
                raise InvalidInputError(
                    _("The recording is larger than %(limit)d MB.") % {"limit": MAX_TAKE_BYTES // 2**20}
                )
            add_recording(
                visit=visit,
                task=task,
                source=source,
                code=f"{visit.participant.code}-{visit.code}-{task.code}-{checksum[:8]}",
                language=registration.language,
                at=min(at or timezone.now(), timezone.now()),
                actor=None,
                stage=stage_audio_in_subprocess,
                on_stored=partial(_order_take, registration, sequence=sequence, interrupted=interrupted),
            )
        except UserFacingError as error:
            if not duplicates.exists():  # Otherwise a concurrent retry stored it.
                _set_rejection(registration, task, str(error))
                return str(error)
    registration.refresh_from_db()
    is_rejected = not interrupted and duplicates.filter(superseded=True).exists()
    return registration.rejections.get(task.code, "") if is_rejected else ""


@transaction.atomic
def restore_take(*, take: Recording, actor: User) -> None:
    """Make the superseded `take` current, and supersede the current take of its task."""
    take.refresh_from_db()
    if take.superseded:
        registration = take.visit.registration
        _supersede_other_takes(take, actor)
        # A new number, so that a delayed upload of an earlier take does not undo the restoration.
        take.superseded, take.sequence = False, allocate_sequence(registration)
        take.save(update_fields=["superseded", "sequence"])
        _set_rejection(registration, take.task, "")
        record_event(actor, "recording.restored", take)


def _order_take(
    registration: Registration, take: Recording, *, sequence: int | None, interrupted: bool
) -> None:
    """Mark either the new `take` or the current one as superseded, in the transaction that adds `take`."""
    check_not_withdrawn(sha256=take.sha256)
    if "silent" in take.faults:
        raise InvalidInputError(quality.describe_fault("silent"))
    registration.refresh_from_db()
    max_sequence = registration.last_sequence + SEQUENCE_STEP - 1
    take.sequence = allocate_sequence(registration) if sequence is None else min(sequence, max_sequence)
    others = take.visit.recordings.filter(task=take.task).exclude(pk=take.pk)
    # Neither a delayed upload nor an abandoned take is an error that the participant could correct.
    take.superseded = (
        (registration.finished or others.exists())
        if interrupted
        else others.filter(sequence__gt=take.sequence).exists()
    )
    if not take.superseded:
        try:
            _check_replacement(registration, take, others)
            _supersede_other_takes(take, None)
            _set_rejection(registration, take.task, "")
        except InvalidStateError as error:
            take.superseded = True
            _set_rejection(registration, take.task, str(error))
    take.save(update_fields=["sequence", "superseded"])
    if take.superseded:
        record_event(None, "recording.superseded", take)


def _check_replacement(registration: Registration, take: Recording, others: QuerySet[Recording]) -> None:
    if registration.finished:
        raise InvalidStateError(_("The visit was already finished, so the new recording is not used."))
    # A short take is a valid answer, but an accidental one must not replace a longer take.
    if "short" in take.faults and others.filter(seconds__gte=quality.SHORT_SECONDS).exists():
        raise InvalidStateError(_("The new recording is very short, so the earlier one was kept."))


def _supersede_other_takes(take: Recording, actor: User | None) -> None:
    """Raise InvalidStateError if research results depend on one, because they must not change silently."""
    others = take.visit.recordings.filter(task=take.task).exclude(pk=take.pk)
    if others.filter(Q(pk__in=others.filter_in_use()) | Q(explanations__isnull=False)).exists():
        raise InvalidStateError(
            _("A study, a run or an explanation uses this task's recording, so it cannot be replaced.")
        )
    for other in others:
        record_event(actor, "recording.superseded", other, f"recording:{take.pk}")
    others.update(superseded=True)


@transaction.atomic
def _set_rejection(registration: Registration, task: SpeechTask, message: str) -> None:
    registration.refresh_from_db()
    rejections = registration.rejections | {task.code: message}
    registration.rejections = {code: text for code, text in rejections.items() if text}
    registration.save(update_fields=["rejections"])
