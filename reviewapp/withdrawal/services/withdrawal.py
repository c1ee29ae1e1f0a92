"""Erase a participant's data. This is the only operation that deletes append-only rows."""

import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from django.conf import settings
from django.core.cache import cache
from django.db import transaction
from django.db.models import CASCADE, F, ForeignObjectRel, Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from modeling.errors import ConfigurationError, InvalidInputError, InvalidStateError
from modeling.normalization import fold_participant_code
from modeling.storage import hash_file
from reviewapp.audit.blocklist import export_blocklist
from reviewapp.audit.services import record_event
from reviewapp.core.db import compaction
from reviewapp.jobs.registry import get_arguments_type, load_arguments
from reviewapp.jobs.services import retry_job
from reviewapp.models import (
    Backup,
    Corpus,
    Job,
    Participant,
    Recording,
    Run,
    Split,
    Study,
    Submission,
    User,
    WithdrawalRecord,
)
from reviewapp.models.corpora import RecordingQuerySet
from reviewapp.models.operations import hash_audio, hash_code
from reviewapp.withdrawal.services import redaction

# A job's process detects cancellation within 1 s, and its worker kills it after 5 s.
STOP_TIMEOUT_SECONDS = 6
# The attributes of `Withdrawal` that `WithdrawalRecord.summary` stores as primary keys.
SUMMARY_MODELS: dict[str, Any] = {
    "studies": Study,
    "trained_runs": Run,
    "moved_backups": Backup,
    "copies": Recording,
    "namesakes": Participant,
    "stopped_jobs": Job,
}
# A job that adds participants could add this one again, so it is cancelled even if queued, and not retried.
ADDS_PARTICIPANTS = Q(target_corpus__isnull=False)
MUST_STOP = Q(state=Job.State.RUNNING) | Q(ADDS_PARTICIPANTS, state=Job.State.QUEUED)


@dataclass
class Withdrawal:
    """The data that a withdrawal erases, and the copies that it cannot erase."""

    recordings: int
    submissions: int
    studies: list[Study]
    trained_runs: list[Run]
    backups: list[str]  # The paths of archives, and of the partial directories of killed backups.
    moved_backups: list[Backup]  # No longer at their recorded path: moved or deleted.
    copies: list[Recording]  # Other participants' recordings with the same audio. They are kept.
    namesakes: list[Participant]  # Participants with the same code in other corpora. They are kept.
    stopped_jobs: list[Job]
    compacted: bool = False

    def as_dict(self) -> dict[str, object]:
        return vars(self) | {
            "studies": [study.name for study in self.studies],
            "trained_runs": [run.pk for run in self.trained_runs],
            "moved_backups": [backup.path for backup in self.moved_backups],
            "copies": [f"{copy.corpus}/{copy.visit.participant.code}" for copy in self.copies],
            "namesakes": [f"{namesake.corpus}/{namesake.code}" for namesake in self.namesakes],
            "stopped_jobs": [job.pk for job in self.stopped_jobs],
        }


def preview_withdrawal(participant: Participant) -> Withdrawal:
    """Return what `withdraw_participant` would do, without changing anything."""
    recordings = RecordingQuerySet(Recording).filter(visit__participant=participant)  # Includes superseded.
    copies = Recording.objects.filter_same_audio(recordings).exclude(visit__participant=participant)
    key, stored_codes = (
        fold_participant_code(participant.code),
        Participant.objects.values_list("code", flat=True),
    )
    equal_codes = {code for code in stored_codes if fold_participant_code(code) == key}
    namesakes = Participant.objects.filter(code__in=equal_codes).exclude(pk=participant.pk)
    runs = Run.objects.filter(members__recording__in=recordings, members__split__in=(Split.TRAIN, Split.DEV))
    backups = {
        backup: backup.path if backup.is_running() else backup.find_copy()
        for backup in Backup.objects.filter_containing(participant)
    }
    return Withdrawal(
        recordings=recordings.count(),
        submissions=Submission.objects.filter(assignment__case__recording__in=recordings).count(),
        studies=list(Study.objects.filter(cases__recording__in=recordings).distinct()),
        trained_runs=list(runs.exclude(job__attempt=0, fingerprint="").distinct().order_by("pk")),
        backups=list(dict.fromkeys(filter(None, backups.values()))),
        moved_backups=[backup for backup, path in backups.items() if not path],
        copies=list(copies.select_related("corpus", "visit__participant")),
        namesakes=list(namesakes.select_related("corpus").order_by("pk")),
        stopped_jobs=list(_find_jobs(participant).filter(MUST_STOP)),
    )


def withdraw_by_code(*, corpus: Corpus, code: str, erase: bool, actor: User | None) -> Withdrawal:
    """Erase the participant with `code`, or resume their unfinished withdrawal. Unless `erase`, preview."""
    if participant := corpus.participants.filter(code=code).first():
        return (
            withdraw_participant(participant=participant, actor=actor)
            if erase
            else preview_withdrawal(participant)
        )
    if records := WithdrawalRecord.objects.filter(is_compacted=False).find_by_code(corpus.name, code):
        return resume_withdrawal(record=records[0], actor=actor) if erase else _load_summary(records[0])
    # Erasure is irreversible, so a code in another case or width is reported and not substituted.
    if participant := corpus.find_participant(code):
        raise InvalidInputError(
            _("The code %(code)s is stored as %(stored)s. Repeat the request with the stored code.")
            % {"code": code, "stored": participant.code}
        )
    if WithdrawalRecord.objects.find_by_code(corpus.name, code):
        raise InvalidInputError(_("This participant has already been erased."))
    raise InvalidInputError(_("This corpus has no participant with the code %(code)s.") % {"code": code})


def withdraw_participant(*, participant: Participant, actor: User | None) -> Withdrawal:
    """Delete the rows and files of `participant`, and stop and redact the jobs that read them.

    One short transaction deletes the rows and stores the remaining work, which `resume_withdrawal` does.
    """
    own_recordings = Recording._base_manager.filter(visit__participant=participant)
    paths = list(_find_uploads(list(own_recordings.all())))
    withdrawal = preview_withdrawal(participant)
    compaction.enable_secure_delete()
    with transaction.atomic():
        if not (participants := Participant.objects.filter(pk=participant.pk)).exists():
            raise InvalidStateError(_("This participant has already been erased."))
        recordings, affected_jobs = list(own_recordings.all()), _find_jobs(participant)
        withdrawal.recordings, withdrawal.stopped_jobs = (
            len(recordings),
            list(affected_jobs.filter(MUST_STOP)),
        )
        job_arguments = {job.pk: load_arguments(job) for job in affected_jobs.only("kind", "arguments")}
        paths += [path for arguments in job_arguments.values() for path in arguments.get_temporary_paths()]
        paths += [*_find_owned_directories(participants), *_find_run_directories(recordings)]
        stopped = Job.objects.filter(pk__in=[job.pk for job in withdrawal.stopped_jobs])
        # Incrementing `attempt` prevents the stopped process from storing a result.
        stopped.update(state=Job.State.CANCELLED, attempt=F("attempt") + 1, finished_at=timezone.now())
        record = _build_record(participant, recordings, withdrawal)
        record.pending_cleanup = {
            "identifiers": sorted({participant.code}.union(*map(_get_identifiers, recordings))),
            "job_ids": list(job_arguments),
            "paths": [os.path.relpath(path, settings.DATA_DIR) for path in paths],
            # The process of any cancelled job may still be running.
            "must_wait": affected_jobs.filter(state=Job.State.CANCELLED, attempt__gt=0).exists(),
        }
        record.save()
        record_event(actor, "participant.erased", participant, _format_audit_detail(withdrawal))
        _delete_rows(participant, recordings)
    _finish_withdrawal(record, actor)
    withdrawal.compacted = record.is_compacted
    return withdrawal


def resume_withdrawal(*, record: WithdrawalRecord, actor: User | None) -> Withdrawal:
    """Run the steps that an interrupted withdrawal has not completed."""
    compaction.enable_secure_delete()
    _finish_withdrawal(record, actor)
    return _load_summary(record)


def compact_erased_data(*, may_block_writers: bool) -> bool:
    """Compact the database, and mark as finished the withdrawals that needed only that."""
    cleaned = WithdrawalRecord.objects.filter(is_compacted=False, pending_cleanup__isnull=True)
    record_ids = list(cleaned.values_list("pk", flat=True))
    if is_compacted := compaction.compact_database(may_block_writers=may_block_writers):
        cleaned.filter(pk__in=record_ids).update(is_compacted=True)
    return is_compacted


def _finish_withdrawal(record: WithdrawalRecord, actor: User | None) -> None:
    """Run the steps after the deletion of the rows. Each is idempotent."""
    export_blocklist()
    if cleanup := record.pending_cleanup:
        _clean_up(cleanup)
        if cleanup["must_wait"]:
            # Until it exits, a stopped process can still write a cache file or a log line.
            time.sleep(STOP_TIMEOUT_SECONDS)
            _clean_up(cleanup)
        cache.clear()
        stopped = Job.objects.filter(pk__in=record.summary["stopped_jobs"], state=Job.State.CANCELLED)
        with transaction.atomic():
            for job in stopped.exclude(ADDS_PARTICIPANTS):
                retry_job(job=job, actor=actor)
            record.pending_cleanup = None
            record.save(update_fields=["pending_cleanup"])
    record.is_compacted = record.is_compacted or compact_erased_data(may_block_writers=False)


def _clean_up(cleanup: dict[str, Any]) -> None:
    redaction.redact_jobs(
        identifiers=set(cleanup["identifiers"]), referencing_job_ids=set(cleanup["job_ids"])
    )
    _delete_paths(settings.DATA_DIR / path for path in cleanup["paths"])


def _build_record(
    participant: Participant, recordings: list[Recording], withdrawal: Withdrawal
) -> WithdrawalRecord:
    # Reuse the key, so that checking an import costs one hash per value however many have withdrawn.
    key = WithdrawalRecord.objects.values_list("key", flat=True).first() or secrets.token_hex(32)
    row_ids = {name: [row.pk for row in getattr(withdrawal, name)] for name in SUMMARY_MODELS}
    return WithdrawalRecord(
        corpus_name=participant.corpus.name,
        participant_number=participant.pk,
        key=key,
        code_digest=hash_code(key, participant.corpus.name, participant.code),
        audio_digests=[hash_audio(key, recording.sha256) for recording in recordings],
        summary=vars(withdrawal) | row_ids,
    )


def _load_summary(record: WithdrawalRecord) -> Withdrawal:
    rows = {
        name: list(model.objects.filter(pk__in=record.summary[name]))
        for name, model in SUMMARY_MODELS.items()
    }
    return Withdrawal(**record.summary | rows | {"compacted": record.is_compacted})


def _find_jobs(participant: Participant) -> QuerySet[Job]:
    """Return the jobs that may read the data of `participant`. A job with no foreign key may read any."""
    exempt_kinds = [kind for kind in Job.Kind if not get_arguments_type(kind).reads_participant_data]
    unreferenced = Job.objects.filter_unreferenced().exclude(kind__in=exempt_kinds)
    return Job.objects.filter_referencing(participant) | unreferenced


def _get_identifiers(recording: Recording) -> set[str]:
    # PureWindowsPath accepts both path separators.
    return {recording.code, recording.imported_path, PureWindowsPath(recording.imported_path).name}


def _find_uploads(recordings: list[Recording]) -> Iterator[Path]:
    """Yield each pending upload that contains the audio file of one of `recordings`."""
    sizes = {recording.original.stat().st_size for recording in recordings if recording.original.exists()}
    checksums = {recording.sha256 for recording in recordings}
    for upload in settings.UPLOADS_DIR.iterdir():
        for path in [upload, *upload.rglob("*")]:
            with suppress(FileNotFoundError):  # Other processes delete uploads concurrently.
                if path.is_file() and path.stat().st_size in sizes and hash_file(path) in checksums:
                    yield upload
                    break


def _find_owned_directories(rows: QuerySet[Any], ancestors: tuple[type, ...] = ()) -> Iterator[Path]:
    """Yield the `directory` of each row that deleting `rows` removes, if its model defines one."""
    if hasattr(rows.model, "directory"):
        yield from (row.directory for row in rows)
    for relation in rows.model._meta.get_fields(include_hidden=True):
        if isinstance(relation, ForeignObjectRel) and relation.on_delete is CASCADE:
            model: Any = relation.related_model
            if model not in ancestors:
                children = model._base_manager.filter(**{f"{relation.field.name}__in": rows})
                yield from _find_owned_directories(children, (*ancestors, rows.model))


def _find_run_directories(recordings: list[Recording]) -> list[Path]:
    """Return the directories of the unfinished runs that use `recordings`, which can no longer resume."""
    unfinished_runs = Run.objects.filter(members__recording__in=recordings, fingerprint="").distinct()
    return [run.directory for run in unfinished_runs]


def _delete_rows(participant: Participant, recordings: list[Recording]) -> None:
    for recording in recordings:
        # Keep other participants' duplicates of this recording linked to each other.
        copies = recording.copies.exclude(visit__participant=participant)
        if earliest := copies.order_by("pk").first():
            copies.exclude(pk=earliest.pk).update(same_as=earliest)
    exclusive_job_ids = list(Job.objects.filter_exclusive_to(participant).values_list("pk", flat=True))
    Participant.objects.filter(pk=participant.pk).delete()
    Job.objects.filter(pk__in=exclusive_job_ids).delete()


def _delete_paths(paths: Iterable[Path]) -> None:
    for path in paths:
        try:
            with suppress(FileNotFoundError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        except OSError as error:
            message = _(
                "The erasure is not complete: %(path)s cannot be deleted (%(reason)s). "
                "Fix the cause and erase the participant again."
            )
            raise ConfigurationError(message % {"path": path, "reason": error.strerror}) from None


def _format_audit_detail(withdrawal: Withdrawal) -> str:
    """List the affected runs and backups, which cannot be determined after the erasure."""
    runs = ", ".join(str(run.pk) for run in withdrawal.trained_runs) or "-"
    backups = ", ".join(withdrawal.backups) or "-"
    moved = f"; moved or deleted backups: {len(withdrawal.moved_backups)}" if withdrawal.moved_backups else ""
    return f"recordings: {withdrawal.recordings}; trained runs: {runs}; backups: {backups}{moved}"
