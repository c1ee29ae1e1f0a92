"""Register a visit, manage its link and state, and store instruction clips."""

import tempfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from modeling.audio import quality
from modeling.errors import InvalidInputError, InvalidStateError
from modeling.labels import CUTOFFS
from modeling.normalization import normalize_participant_code
from modeling.storage import copy_file_atomically
from reviewapp.audit.blocklist import check_not_withdrawn
from reviewapp.audit.services import record_event
from reviewapp.clinic.queries import protocol
from reviewapp.clinic.services.decoding import stage_audio_in_subprocess
from reviewapp.core.web.permissions import is_admin
from reviewapp.corpora.services import corrections
from reviewapp.models import Corpus, Participant, Recording, Registration, User, Visit
from reviewapp.models.collection import new_expiry, new_token

MAX_CLIP_SECONDS = 120


@dataclass(frozen=True, kw_only=True)
class ParticipantReference:
    corpus: Corpus
    code: str
    # Explicit, so that a mistyped `code` cannot attach a visit to another participant.
    returning: bool = False


@transaction.atomic
def create_corpus(*, name: str, actor: User) -> Corpus:
    """Create an empty corpus for collection."""
    corpus, created = Corpus.objects.get_or_create(name=name)
    if not created:
        raise InvalidStateError(_("A corpus named %(name)s already exists.") % {"name": name})
    record_event(actor, "corpus.created", corpus)
    return corpus


@transaction.atomic
def open_visit(*, reference: ParticipantReference, actor: User | None) -> Visit:
    """Create a visit whose code is today's date, and its participant unless `reference.returning`."""
    code = normalize_participant_code(reference.code)
    check_not_withdrawn(corpus_name=reference.corpus.name, code=code)
    participant = reference.corpus.find_participant(code)
    if participant and not reference.returning:
        raise InvalidStateError(
            _("The code %(code)s is in use. If this is the same person, mark them as returning.")
            % {"code": code}
        )
    if reference.returning and not participant:
        raise InvalidInputError(_("This corpus has no participant with the code %(code)s.") % {"code": code})
    participant = participant or Participant.objects.create(corpus=reference.corpus, code=code)
    today, used_codes = str(timezone.localdate()), set(participant.visits.values_list("code", flat=True))
    codes = (today if number == 1 else f"{today}-{number}" for number in count(1))
    visit = participant.visits.create(code=next(code for code in codes if code not in used_codes))
    record_event(actor, "visit.created", visit)
    return visit


@transaction.atomic
def register_visit(
    *,
    reference: ParticipantReference,
    language: str,
    eligible: bool,
    consented: bool,
    details: dict[str, object],
    actor: User,
) -> Registration:
    if not (eligible and consented):
        raise InvalidInputError(
            _("Only an eligible participant who has given written consent can be registered.")
        )
    if incomplete_tasks := [
        str(step.task)
        for step in protocol.build_collection_steps(reference.corpus).values()
        if step.lacks_picture
    ]:
        raise InvalidStateError(
            _("An admin must first upload the picture for: %(tasks)s.")
            % {"tasks": ", ".join(incomplete_tasks)}
        )
    visit = open_visit(reference=reference, actor=actor)
    set_visit_details(visit=visit, details=details, actor=actor)
    registration = Registration.objects.create(visit=visit, language=language, confirmed_by=actor)
    record_event(actor, "visit.registered", visit)
    return registration


@transaction.atomic
def set_visit_details(*, visit: Visit, details: dict[str, object], actor: User) -> None:
    """Update age, sex and scores. Only an admin can overwrite a stored MoCA or HKBC score."""
    visit = Visit.objects.get(pk=visit.pk)
    overwritten_scores = [
        name for name in CUTOFFS.keys() & details if getattr(visit, name) not in (None, details[name])
    ]
    if overwritten_scores and not is_admin(actor):
        raise InvalidStateError(_("Only an admin can change a MoCA or HKBC score that has been saved."))
    corrections.update_visit(visit=visit, changes=details, action="visit.details_set", actor=actor)


@transaction.atomic
def renew_link(*, registration: Registration, actor: User) -> None:
    """Issue a new token, which invalidates the previous one."""
    registration.token, registration.expires_at = new_token(), new_expiry()
    registration.link_closed = False
    registration.save(update_fields=["token", "expires_at", "link_closed"])
    record_event(actor, "visit.link_renewed", registration.visit)


@transaction.atomic
def close_link(*, registration: Registration, actor: User) -> None:
    registration.link_closed = True
    registration.save(update_fields=["link_closed"])
    record_event(actor, "visit.link_closed", registration.visit)


def close_expired_links() -> None:
    expired = Registration.objects.filter(link_closed=False, expires_at__lte=timezone.now())
    if expired.exists():  # Otherwise do not wait for the write lock.
        with transaction.atomic():
            expired.update(link_closed=True)


@transaction.atomic
def finish_visit(*, registration: Registration, actor: User | None) -> None:
    if Registration.objects.filter(pk=registration.pk, finished=False).update(finished=True):
        record_event(actor, "visit.finished", registration.visit)


@transaction.atomic
def reopen_visit(*, registration: Registration, actor: User) -> None:
    if Registration.objects.filter(pk=registration.pk, finished=True).update(finished=False):
        record_event(actor, "visit.reopened", registration.visit)


def save_clip(*, corpus: Corpus, step: protocol.CollectionStep, source: Path, actor: User) -> None:
    """Store `source` as the spoken instruction of every step whose text equals `step.text`."""
    with tempfile.TemporaryDirectory(dir=settings.UPLOADS_DIR) as temporary_directory:
        directory = Path(temporary_directory) / "staged"
        audio = stage_audio_in_subprocess(source, directory)
        if "silent" in audio.faults:
            raise InvalidInputError(quality.describe_fault("silent"))
        if audio.seconds > MAX_CLIP_SECONDS:
            raise InvalidInputError(
                _("The recording is longer than %(minutes)d minutes.") % {"minutes": MAX_CLIP_SECONDS // 60}
            )
        with transaction.atomic():
            record_event(actor, "instruction.spoken", corpus, step.code)
            copy_file_atomically(directory / Recording().playback.name, step.uploaded_clip_path)
