"""Validate and queue the screening of a visit."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

from django.db import transaction
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, InvalidStateError, UserFacingError
from reviewapp.audit.blocklist import check_not_withdrawn
from reviewapp.audit.services import record_event
from reviewapp.clinic.services import collection, takes
from reviewapp.clinic.services.decoding import stage_audio_in_subprocess
from reviewapp.corpora.importing.services.imports import add_recording
from reviewapp.jobs.registry import JobArguments, register_job_kind
from reviewapp.jobs.services import create_job
from reviewapp.models import Corpus, Finding, Job, Recording, Run, Screening, SpeechTask, User, Visit
from reviewapp.training.services import predictions

# The number of findings that fit on the one-page report.
MAX_RECORDING_COUNT = 6
# The default corpus for uploads, which separates them from research data.
DEFAULT_CORPUS_NAME = "screening"


@dataclass(frozen=True)
class ScreeningAudio:
    task: SpeechTask
    path: Path
    name: str


@register_job_kind(
    Job.Kind.SCREEN, handler="reviewapp.clinic.handlers.run_screening", queue="screen", keeps_process=True
)
class ScreeningArguments(JobArguments):
    """No fields: `Screening.job` references the job."""


def check_screening_run(run: Run) -> None:
    if not Run.objects.filter_speech_models().filter(pk=run.pk).exists():
        raise InvalidStateError(_("Only a speech model that has finished training can screen."))


def check_recording_count(recording_count: int) -> None:
    if not recording_count:
        raise InvalidStateError(_("There is no recording to screen."))
    if recording_count > MAX_RECORDING_COUNT:
        raise InvalidInputError(
            _("A screening takes at most %(limit)d recordings.") % {"limit": MAX_RECORDING_COUNT}
        )


def pair_files_with_tasks(
    files: Sequence[tuple[Path, str]], tasks: Sequence[SpeechTask]
) -> list[ScreeningAudio]:
    """Pair each `(path, name)` of `files` with its task. A single task applies to all files."""
    if len(tasks) not in (1, len(files)):
        raise InvalidInputError(
            _("Expected one task, or one for each of the %(files)d files, but got %(tasks)d.")
            % {"files": len(files), "tasks": len(tasks)}
        )
    return [ScreeningAudio(task, *file) for file, task in zip(files, cycle(tasks))]


def select_screening_recordings(visit: Visit) -> list[Recording]:
    """Return the recordings of `visit`. For a registered visit, return only each task's latest take."""
    if hasattr(visit, "registration"):
        return list(takes.get_latest_takes(visit).values())
    return list(visit.recordings.order_by("pk"))


@transaction.atomic
def start_screening(*, run: Run, visit: Visit, actor: User | None, queue: bool = True) -> Screening:
    recordings = select_screening_recordings(visit)
    check_screening_run(run)
    check_recording_count(len(recordings))
    job = create_job(ScreeningArguments(), subject=str(run), actor=actor, queue=queue)
    screening = Screening.objects.create(visit=visit, run=run, job=job)
    trained_on_ids = predictions.find_trained_on_recordings(run, visit.recordings.all())
    Finding.objects.bulk_create(
        Finding(screening=screening, recording=recording, trained_on=recording.pk in trained_on_ids)
        for recording in recordings
    )
    record_event(actor, "screening.started", screening)
    return screening


def start_screening_from_audio(
    *,
    run: Run,
    audio: Sequence[ScreeningAudio],
    language: str,
    corpus: Corpus | None,
    code: str,
    returning: bool,
    actor: User | None,
    queue: bool = True,
) -> Screening:
    """Store `audio` as a new unlabelled visit and screen it. If any file is rejected, store nothing."""
    check_screening_run(run)
    check_recording_count(len(audio))
    corpus = corpus or Corpus.objects.get_or_create(name=DEFAULT_CORPUS_NAME)[0]
    visit = collection.open_visit(
        reference=collection.ParticipantReference(corpus=corpus, code=code, returning=returning), actor=actor
    )
    # No enclosing transaction: it would hold the write lock during decoding.
    try:
        for number, file in enumerate(audio, 1):
            name = f"{visit.participant.code}-{visit.code}-{file.task.code}-{number}"
            try:
                add_recording(
                    visit=visit,
                    task=file.task,
                    source=file.path,
                    code=name,
                    language=language,
                    actor=actor,
                    stage=stage_audio_in_subprocess,
                    on_stored=lambda recording: check_not_withdrawn(sha256=recording.sha256),
                )
            except UserFacingError as error:
                raise InvalidInputError(f"{file.name}: {error}") from None
        return start_screening(run=run, visit=visit, actor=actor, queue=queue)
    except BaseException:
        with transaction.atomic():
            for recording in visit.recordings.all():
                record_event(actor, "recording.discarded", recording)
                transaction.on_commit(partial(shutil.rmtree, recording.directory, ignore_errors=True))
            (visit if returning else visit.participant).delete()
        raise


@transaction.atomic
def store_findings(
    *, screening: Screening, findings: Sequence[Finding], test_metrics: dict[str, Any]
) -> None:
    Screening.objects.filter(pk=screening.pk).update(test_metrics=test_metrics)
    for finding in findings:
        # An insert would restore the explanation of a participant who withdrew during the job.
        finding.save(force_update=True)
