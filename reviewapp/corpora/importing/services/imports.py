"""Entry points that add recordings: import jobs, and the addition of a single recording."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, InvalidStateError
from reviewapp.audit.blocklist import check_not_withdrawn
from reviewapp.audit.services import record_event
from reviewapp.core.web import uploads
from reviewapp.corpora.importing.readers.mapping import ImportMapping
from reviewapp.corpora.importing.services import duplicates
from reviewapp.corpora.importing.services.audio_store import track_moved_audio
from reviewapp.corpora.importing.staging import StagedAudio, stage_audio
from reviewapp.jobs.registry import JobArguments, register_job_kind
from reviewapp.jobs.services import create_job
from reviewapp.models import Job, Recording, SpeechTask, User, Visit
from reviewapp.models.common import MAX_NAME

_register_import_kind = partial(
    register_job_kind,
    handler="reviewapp.corpora.importing.handlers.run_import",
    unredacted=("subject", "name", "classes", "scratch", "stored", "encoding", "label_source", "fingerprint"),
)


@_register_import_kind(Job.Kind.IMPORT)
@dataclass(frozen=True)
class ImportArguments(JobArguments):
    name: str
    classes: str | None
    path: str
    labels: list[str]  # Paths of label tables.
    scratch: str  # The name of the job's directory in `UPLOADS_DIR`.
    uploaded: bool
    loose: bool = False  # The files were uploaded individually, without their directories.
    mapping: ImportMapping | None = None  # It extends the corpus's remembered mapping.
    encoding: str | None = None
    update: bool = False  # The manifest may change stored values.
    label_source: str | None = None  # The admin's explicit choice of a LabelSource.
    fingerprint: str | None = None  # That of the confirmed preview. A different plan is not stored.
    # The report, stored in the import's transaction, so that an attempt killed after it is not repeated.
    stored: dict[str, Any] | None = None

    @property
    def work_directory(self) -> Path:
        return uploads.get_upload_directory(self.scratch)

    def get_references(self) -> dict[str, Any]:
        return {"target_corpus_id": self.name}

    def get_temporary_paths(self) -> list[Path]:
        return [settings.UPLOADS_DIR / self.scratch]

    @staticmethod
    def redact_result(result: dict[str, Any], placeholder: str) -> None:
        # A problem's message can quote any cell, and identifies its row only by number.
        for problem in result.get("problems", []):
            problem["message"] = placeholder
        # These rows contain scores and texts, which remain identifying without the participant's code.
        for key in result.keys() & {"preview_rows", "changes"}:
            result[key] = []


@_register_import_kind(Job.Kind.CHECK)
class ImportCheckArguments(ImportArguments):
    """The arguments of a dry run."""


def start_import(
    *,
    path: Path,
    labels: Sequence[Path] = (),
    name: str,
    classes: str | None,
    dry_run: bool,
    mapping: ImportMapping | None = None,
    encoding: str | None = None,
    update: bool = False,
    label_source: str | None = None,
    actor: User | None,
    queue: bool = True,
) -> Job:
    """Create a job that imports `path`, which is on the server."""
    arguments = (ImportCheckArguments if dry_run else ImportArguments)(
        name=_clean_name(name),
        classes=classes,
        mapping=mapping,
        encoding=encoding,
        update=update,
        label_source=label_source,
        path=str(path.absolute()),
        labels=[str(table.absolute()) for table in labels],
        scratch=uploads.create_upload_directory(),
        uploaded=False,
    )
    return create_job(arguments, subject=arguments.name, actor=actor, queue=queue)


def start_upload(
    *,
    files: Sequence[uploads.LazyUploadedFile],
    paths: Sequence[str] = (),
    labels: Sequence[uploads.LazyUploadedFile] = (),
    name: str,
    classes: str | None,
    dry_run: bool,
    mapping: ImportMapping | None = None,
    encoding: str | None = None,
    update: bool = False,
    label_source: str | None = None,
    actor: User,
) -> Job:
    """Create a job that imports `files`. `paths` has their relative paths if a directory was uploaded."""
    directory_name = uploads.create_upload_directory()
    directory = uploads.get_upload_directory(directory_name) / "files"
    uploads.move_uploads(files, paths or [str(file.name) for file in files], directory)
    tables = uploads.move_uploads(labels, [str(file.name) for file in labels], directory.with_name("labels"))
    arguments = (ImportCheckArguments if dry_run else ImportArguments)(
        name=_clean_name(name),
        classes=classes,
        mapping=mapping,
        encoding=encoding,
        update=update,
        label_source=label_source,
        path=str(directory),
        labels=[str(table.absolute()) for table in tables],
        scratch=directory_name,
        uploaded=True,
        loose=not paths,
    )
    return create_job(arguments, subject=arguments.name, actor=actor)


def repeat_check(
    *,
    check: Job,
    mapping: ImportMapping | None = None,
    encoding: str | None = None,
    update: bool = False,
    label_source: str | None = None,
    actor: User,
) -> Job:
    """Create a dry run with other options on the files that were uploaded for the job `check`."""
    is_import = check.kind in (Job.Kind.CHECK, Job.Kind.IMPORT)
    if not (
        is_import
        and (arguments := ImportCheckArguments.from_job(check)).uploaded
        and Path(arguments.path).exists()
    ):
        raise InvalidStateError(_("The uploaded files are no longer on the server. Upload them again."))
    arguments = replace(
        arguments,
        mapping=mapping,
        encoding=encoding,
        update=update,
        label_source=label_source,
        fingerprint=None,
        stored=None,
    )
    return create_job(arguments, subject=check.subject, actor=actor)


@transaction.atomic
def confirm_import(*, check: Job, actor: User) -> Job:
    """Return the job that imports the files of the successful dry run `check`, creating it once."""
    passed = check.kind == Job.Kind.CHECK and check.state == Job.State.DONE
    if not (passed and (arguments := ImportArguments.from_job(check)).uploaded):
        raise InvalidStateError(_("Only an upload that passed its check can be imported."))
    arguments = replace(arguments, fingerprint=(check.result or {}).get("fingerprint"))
    for job in Job.objects.filter(kind=Job.Kind.IMPORT, **arguments.get_references()):
        # A failed import that precedes `check` belongs to an earlier preview of the same upload.
        is_obsolete = job.pk < check.pk and job.state in (Job.State.FAILED, Job.State.CANCELLED)
        if ImportArguments.from_job(job).scratch == arguments.scratch and not is_obsolete:
            return job
    return create_job(arguments, subject=check.subject, actor=actor)


def _clean_name(name: str) -> str:
    if not 0 < len(name.strip()) <= MAX_NAME:
        raise InvalidInputError(_("A corpus needs a name of at most 100 characters."))
    return name.strip()


def add_recording(
    *,
    visit: Visit,
    task: SpeechTask,
    source: Path,
    code: str,
    language: str,
    at: datetime | None = None,
    stage: Callable[[Path, Path], StagedAudio] = stage_audio,
    on_stored: Callable[[Recording], None] = lambda recording: None,
    actor: User | None,
) -> Recording:
    """Store a copy of the audio file `source` as a recording of `visit`.

    `stage` decodes the audio. `on_stored` is called last in the transaction.
    """
    corpus = visit.participant.corpus
    recording = Recording(corpus=corpus, visit=visit, task=task, code=code, language=language, recorded_at=at)
    with tempfile.TemporaryDirectory(dir=settings.UPLOADS_DIR) as temporary_directory:
        directory = Path(temporary_directory) / "staged"
        staged = stage(source, directory)
        groups = duplicates.group_duplicates(
            corpus, duplicates.find_duplicates(corpus, {code: staged}), [code]
        )
        with track_moved_audio() as move_audio, transaction.atomic():
            check_not_withdrawn(sha256=staged.sha256)
            if Recording._base_manager.filter(corpus=corpus, code=code).exists():
                raise InvalidStateError(
                    _("The corpus already holds a recording named %(code)s.") % {"code": code}
                )
            move_audio([(recording, staged, directory)])
            recording.save()
            for original_code, *duplicate_codes in groups:
                duplicates.mark_duplicates(corpus, original_code, duplicate_codes)
            record_event(actor, "recording.added", recording)
            on_stored(recording)
    return recording
