import hmac
import os
import uuid
from datetime import timedelta
from pathlib import Path

from django.db import models
from django.utils import timezone
from filelock import FileLock, Timeout

from modeling.normalization import fold_participant_code
from reviewapp.models.common import MAX_NAME
from reviewapp.models.corpora import Participant

WORKER_HEARTBEAT_TIMEOUT = timedelta(seconds=30)


class BackupQuerySet(models.QuerySet["Backup"]):
    def filter_containing(self, participant: Participant) -> BackupQuerySet:
        """Return the backups, finished or not, that may contain the data of `participant`."""
        return self.filter(last_participant__gte=participant.pk).exclude(state=Backup.State.FAILED)


class Backup(models.Model):
    """An archive that was started or restored here. The file may since have been moved or deleted."""

    class State(models.TextChoices):
        STARTED = "started"  # Still running, or killed.
        WRITTEN = "written"
        FAILED = "failed"  # No copy remains.

    at = models.DateTimeField()
    path = models.TextField()
    size = models.BigIntegerField()
    # Primary keys only increase, so the archive contains every current participant up to this one.
    last_participant = models.BigIntegerField()
    state = models.CharField(max_length=10, choices=State, default=State.WRITTEN)
    partial_directory = models.TextField(blank=True)  # Contains the archive until it is complete.
    error = models.TextField(blank=True)
    damaged_file_count = models.PositiveIntegerField(default=0)
    damaged_files = models.JSONField(default=list)  # The first few, as serialized `DamagedFile`s.
    weight_checksums = models.JSONField(default=dict)  # By run, as first seen by a backup.

    objects = BackupQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]

    def find_copy(self) -> str | None:
        """Return the path of the archive or of its partial directory, or None if neither exists."""
        # `Path.exists` may raise if a parent directory is not accessible.
        return next(filter(os.path.exists, (self.partial_directory, self.path)), None)

    @property
    def lock_path(self) -> Path:
        return Path(self.partial_directory, "lock")

    def is_running(self) -> bool:
        """Return whether a process holds the lock, which the operating system releases after a kill."""
        try:
            if self.partial_directory and self.lock_path.exists():
                with FileLock(self.lock_path, timeout=0):
                    pass
        except OSError as error:
            return isinstance(error, Timeout)
        return False


def hash_code(key: str, corpus_name: str, code: str) -> str:
    return hmac.digest(key.encode(), f"{corpus_name}\0{fold_participant_code(code)}".encode(), "sha256").hex()


def hash_audio(key: str, sha256: str) -> str:
    return hmac.digest(key.encode(), sha256.encode(), "sha256").hex()


class WithdrawalRecordQuerySet(models.QuerySet["WithdrawalRecord"]):
    def find_by_code(self, corpus_name: str, code: str) -> list[WithdrawalRecord]:
        records = self.filter(corpus_name=corpus_name)
        return [
            record for record in records if record.code_digest == hash_code(record.key, corpus_name, code)
        ]


class WithdrawalRecord(models.Model):
    """The progress of a withdrawal, and the keyed hashes that block the participant's return."""

    public_id = models.UUIDField(default=uuid.uuid4, unique=True)  # Identifies it across restores.
    created_at = models.DateTimeField(default=timezone.now)
    corpus_name = models.CharField(max_length=MAX_NAME)
    participant_number = models.BigIntegerField()  # The primary key of the erased row.
    key = models.CharField(max_length=64)
    code_digest = models.CharField(max_length=64)
    audio_digests = models.JSONField(default=list)
    has_new_consent = models.BooleanField(default=False)
    summary = models.JSONField(default=dict)  # Counts and primary keys, for the report of a resumed run.
    pending_cleanup = models.JSONField(null=True)  # Null once files are deleted and jobs are redacted.
    is_compacted = models.BooleanField(default=False)  # Compaction is the last step.

    objects = WithdrawalRecordQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]


class WorkerQuerySet(models.QuerySet["Worker"]):
    def filter_alive(self) -> WorkerQuerySet:
        # The upper bound excludes a dead worker after the clock is set back.
        now = timezone.now()
        return self.filter(seen_at__range=(now - WORKER_HEARTBEAT_TIMEOUT, now + WORKER_HEARTBEAT_TIMEOUT))


class Worker(models.Model):
    """A worker's latest heartbeat, for each queue that it serves."""

    name = models.CharField(max_length=255)
    queue = models.CharField(max_length=20)
    seen_at = models.DateTimeField()

    objects = WorkerQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
