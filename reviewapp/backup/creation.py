"""Write the database, media and runs to one archive."""

import io
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from django.apps import apps
from django.conf import settings
from django.db import DatabaseError, transaction
from django.utils import timezone
from django.utils.translation import gettext as _
from filelock import FileLock

from modeling.errors import InvalidInputError, InvalidStateError
from modeling.runs import METADATA_FILE_NAME, WEIGHTS_FILE_NAME
from modeling.storage import hash_file, sync_directory
from reviewapp.audit.blocklist import export_blocklist, get_export_path
from reviewapp.audit.services import record_event
from reviewapp.backup import archive, tables
from reviewapp.backup.verification import DamagedFile, find_fault, get_deletable_run_ids
from reviewapp.core.db.snapshot import open_read_snapshot
from reviewapp.models import Backup, Participant, Recording, Run, WithdrawalRecord
from reviewapp.models.speech_tasks import Material

MAX_ATTEMPTS = 3
MAX_STORED_DAMAGED_FILES = 20
PARTIAL_SUFFIX = ".cogreview-partial"
# Until the snapshot is taken, a backup may contain any participant.
MAX_PARTICIPANT_ID = 2**63 - 1

Members = Iterator[tuple[str, IO[bytes]]]


@dataclass
class BackupResult:
    backup: Backup
    damaged_files: list[DamagedFile] = field(default_factory=list)
    # The primary keys of the recordings whose audio is missing or damaged.
    without_audio: list[int] = field(default_factory=list)


def create_backup(*, target: Path) -> BackupResult:
    """Write an archive without blocking writers. `target` appears atomically, with mode 0600."""
    target = target.resolve()
    if target.exists():
        raise InvalidInputError(_("%(path)s already exists. Choose another name.") % {"path": target})
    if not target.parent.is_dir():
        raise InvalidInputError(_("The folder %(path)s does not exist.") % {"path": target.parent})
    if any(map(target.is_relative_to, (*archive.get_storage_roots().values(), settings.UPLOADS_DIR))):
        raise InvalidInputError(_("Keep the backup outside the data folder."))
    _delete_abandoned_copies(target.parent)
    backup = Backup(at=timezone.now(), path=str(target), size=0, last_participant=MAX_PARTICIPANT_ID)
    try:
        with TemporaryDirectory(PARTIAL_SUFFIX, f".{target.name}.", target.parent) as directory:
            backup.partial_directory, backup.state = directory, Backup.State.STARTED
            with FileLock(backup.lock_path):
                # Commit the row before any data is copied, so that a withdrawal lists every copy.
                backup.save()
                result = _write_backup(backup, target)
    except BaseException as error:
        with suppress(DatabaseError):  # If the data disk is full, the row stays STARTED.
            _record_failure(backup, str(error) or type(error).__name__)
        raise
    export_blocklist()
    return result


def prune_backups(*, directory: Path, pattern: str, keep_count: int) -> list[Path]:
    """Delete the archives matching `pattern` that precede the latest `keep_count` undamaged ones."""
    # Order by primary key, because file times depend on the clock. Files without a row predate a restore.
    rows = {backup.path: backup for backup in Backup.objects.filter(state=Backup.State.WRITTEN).reverse()}
    paths = [path for path in directory.glob("*.tar") if path.match(pattern)]
    paths.sort(key=lambda path: (rows[str(path)].pk if str(path) in rows else 0, path.name), reverse=True)
    undamaged = [path for path in paths if str(path) in rows and not rows[str(path)].damaged_file_count]
    expired = paths[paths.index(undamaged[keep_count - 1]) + 1 :] if len(undamaged) >= keep_count else []
    for path in expired:
        path.unlink()
        get_export_path(path).unlink(missing_ok=True)
    return expired


def _delete_abandoned_copies(target_directory: Path) -> None:
    """Delete the partial directories of killed backups: those with a row, and any in `target_directory`."""
    started = Backup.objects.filter(state=Backup.State.STARTED)
    backups = {
        str(path): Backup(partial_directory=str(path))
        for path in target_directory.glob(f".*{PARTIAL_SUFFIX}")
    }
    backups |= {backup.partial_directory: backup for backup in started}
    for directory, backup in backups.items():
        with suppress(OSError):  # Already deleted, on an unmounted disk, or owned by another user.
            if not backup.is_running():
                shutil.rmtree(directory)
                _record_failure(backup, _("The process was interrupted."))


def _record_failure(backup: Backup, error: str) -> None:
    # A row whose copy exists stays STARTED, so that withdrawals list it.
    state = Backup.State.STARTED if backup.find_copy() else Backup.State.FAILED
    Backup.objects.filter(pk=backup.pk, state=Backup.State.STARTED).update(state=state, error=error)


def _write_backup(backup: Backup, target: Path) -> BackupResult:
    partial_path = Path(backup.partial_directory, "archive.tar")
    partial_path.touch(0o600)
    for _attempt in range(MAX_ATTEMPTS):
        result, withdrawal_count = BackupResult(backup), WithdrawalRecord.objects.count()
        with partial_path.open("wb") as file:
            archive.write_archive(_iter_members(result), file, partial_path.parent)
        # Retry if data was deleted after the snapshot: its files would be reported as missing.
        if WithdrawalRecord.objects.count() == withdrawal_count and all(
            Recording._base_manager.filter(pk=pk).exists() for pk in result.without_audio
        ):
            break
    else:
        raise InvalidStateError(_("Recordings kept being deleted during the backup. Try again later."))
    backup.size, backup.state = partial_path.stat().st_size, Backup.State.WRITTEN
    if target.exists():
        raise InvalidStateError(_("%(path)s already exists. Choose another name.") % {"path": target})
    # The target may be on a slow disk, so the rename is outside the transaction.
    partial_path.rename(target)
    sync_directory(target.parent)
    with transaction.atomic():
        backup.save()
        record_event(None, "backup.made", backup)
    return result


def _iter_members(result: BackupResult) -> Members:
    backup = result.backup
    with TemporaryFile("w+", dir=backup.partial_directory) as recording_list:
        # An open snapshot prevents compaction, so it is closed before the files are copied.
        with open_read_snapshot():
            yield from _iter_database_members(backup)
            # The newest recordings are first, because they are the most likely to be deleted.
            recordings = Recording._base_manager.order_by("-pk").values("id", "public_id", "sha256")
            recording_list.writelines(f"{json.dumps(row, default=str)}\n" for row in recordings.iterator())
            runs, pictures = list(Run.objects.only("method", "fingerprint")), _get_picture_names()
        recording_list.seek(0)
        for line in recording_list:
            recording, damaged_count = Recording(**json.loads(line)), len(result.damaged_files)
            required = {recording.original: recording.sha256, recording.playback: ""}
            yield from _iter_files(result, "media", recording.directory, required, "features")
            if len(result.damaged_files) > damaged_count:
                result.without_audio.append(recording.pk)
    required = {settings.MEDIA_ROOT / "pictures" / name: Path(name).stem for name in pictures}
    yield from _iter_files(result, "media", settings.MEDIA_ROOT, required, "recordings")
    yield from _iter_run_files(result, runs)
    backup.damaged_file_count = len(result.damaged_files)
    backup.damaged_files = [asdict(file) for file in result.damaged_files[:MAX_STORED_DAMAGED_FILES]]
    verification = {name: getattr(backup, name) for name in archive.VERIFICATION_FIELDS}
    yield archive.VERIFICATION_FILENAME, io.BytesIO(json.dumps(verification, indent=1).encode())


def _iter_database_members(backup: Backup) -> Members:
    migrations, included_tables = tables.get_schema()
    backup.at, backup.last_participant = timezone.now(), tables.get_last_id(Participant)
    description = {
        "format": archive.FORMAT_VERSION,
        "release": version("cogreview"),
        "at": backup.at.isoformat(),
        "migrations": migrations,
        "backup_id": backup.pk,
        "last_participant": backup.last_participant,
        "last_ids": {
            tables.get_table_filename(table): tables.get_last_id(table) for table in included_tables
        },
    }
    yield archive.DESCRIPTION_FILENAME, io.BytesIO(json.dumps(description, indent=1).encode())
    for table in included_tables:
        with TemporaryFile(dir=backup.partial_directory) as file:
            tables.dump_table(table, file)
            yield tables.get_table_filename(table), file


def _get_picture_names() -> set[str]:
    return {
        name
        for model in apps.get_models()
        if issubclass(model, Material)
        for name in model._base_manager.exclude(picture="").values_list("picture", flat=True).distinct()
    }


def _iter_run_files(result: BackupResult, runs: list[Run]) -> Members:
    """Training stores no checksum, so weights are compared with those that an earlier backup saw."""
    previous = Backup.objects.filter(state=Backup.State.WRITTEN).first()
    checksums = result.backup.weight_checksums = dict(previous.weight_checksums if previous else {})
    deletable_run_ids = get_deletable_run_ids()
    for run in runs:
        required, weights_path = {}, run.directory / WEIGHTS_FILE_NAME
        if run.trained and (run.directory.exists() or run.pk not in deletable_run_ids):
            if str(run.pk) not in checksums and not find_fault(weights_path):
                checksums[str(run.pk)] = hash_file(weights_path)
            required = {weights_path: checksums.get(str(run.pk), ""), run.directory / METADATA_FILE_NAME: ""}
        yield from _iter_files(result, "runs", run.directory, required)


def _iter_files(
    result: BackupResult, root_name: str, directory: Path, required: Mapping[Path, str], excluded: str = ""
) -> Members:
    """Yield the readable files under `directory`, and add the damaged ones to `result`.

    `required` maps each path that must exist to its SHA-256, or to "". `excluded` names a subdirectory.
    """

    def get_member_name(path: Path) -> str:
        return f"{root_name}/{path.relative_to(archive.get_storage_roots()[root_name]).as_posix()}"

    def report_unreadable_directory(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            result.damaged_files.append(DamagedFile(get_member_name(Path(error.filename)), "unreadable"))

    paths = set(required)
    for parent, subdirectories, names in directory.walk(True, report_unreadable_directory, True):
        subdirectories[:] = [name for name in subdirectories if parent / name != directory / excluded]
        paths |= {parent / name for name in names if not name.endswith(".partial")}
    for path in sorted(paths):
        with ExitStack() as stack:
            fault = find_fault(path, required.get(path, ""))
            try:
                file = stack.enter_context(path.open("rb"))
            except FileNotFoundError:
                fault = "missing"
            except OSError:
                fault = "unreadable"
            if fault not in ("missing", "unreadable"):
                yield get_member_name(path), file
        # An optional file may be deleted concurrently, as a checkpoint is when its run finishes.
        is_checked = path in required or (fault != "missing" and path.suffix in (".flac", ".safetensors"))
        if fault and (is_checked or fault == "unreadable"):
            result.damaged_files.append(DamagedFile(get_member_name(path), fault))
