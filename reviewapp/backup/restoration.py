"""Load an archive into a site that has no data."""

import filecmp
import shutil
from datetime import datetime
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.cache import cache
from django.db import connection, transaction
from django.utils.translation import gettext as _
from filelock import FileLock

from modeling.errors import InvalidStateError
from modeling.nesting import parse_json
from modeling.storage import copy_file_atomically
from reviewapp.audit.blocklist import get_export_path, import_blocklist
from reviewapp.audit.services import record_event
from reviewapp.backup import archive, tables
from reviewapp.models import AuditEvent, Backup, Corpus, User


def restore_backup(*, archive_path: Path, blocklist_path: Path | None = None) -> Backup:
    """Restore `archive_path` atomically. After a kill at any point, a repeated call succeeds.

    Later withdrawals are added from `blocklist_path` and from the file beside the archive.
    """
    archive_path = archive_path.resolve()
    blocklist_paths = [path for path in [get_export_path(archive_path)] if path.exists()]
    blocklist_paths += [blocklist_path] if blocklist_path else []
    # The name is fixed, so that a repeated call deletes what a killed one extracted.
    directory = settings.UPLOADS_DIR / "restore"
    with FileLock(settings.DATA_DIR / "restore.lock"):
        shutil.rmtree(directory, ignore_errors=True)
        if backup := _find_finished_restore(archive_path):
            with transaction.atomic():
                for path in blocklist_paths:
                    import_blocklist(path)
            return backup
        _check_no_rows()
        directory.mkdir(0o700)
        try:
            archive.extract_archive(archive_path, directory)
            return _load_directory(directory, archive_path, blocklist_paths)
        finally:
            shutil.rmtree(directory)


def _find_finished_restore(archive_path: Path) -> Backup | None:
    """Return the row of `archive_path` if restoring it is the site's latest audit event."""
    event = AuditEvent.objects.order_by("pk").last() if _has_rows() else None
    if event is None or event.action != "backup.restored":
        return None
    backups = Backup.objects.filter(path=str(archive_path), size=archive_path.stat().st_size)
    return backups.filter(pk=int(event.subject.partition(":")[2])).first()


def _load_directory(directory: Path, archive_path: Path, blocklist_paths: list[Path]) -> Backup:
    description = _read_description(directory)
    backup = Backup(
        at=datetime.fromisoformat(description["at"]),
        path=str(archive_path),
        size=archive_path.stat().st_size,
        last_participant=description["last_participant"],
    )
    if (path := directory / archive.VERIFICATION_FILENAME).exists():  # Absent from backups of 0.1.0.
        verification = parse_json(path.read_bytes())
        for name in archive.VERIFICATION_FIELDS:
            setattr(backup, name, verification[name])
    _check_no_foreign_files(directory)
    moved_paths: list[Path] = []
    try:
        # SQLite can change its schema inside a transaction only if constraint checks were disabled before.
        with connection.constraint_checks_disabled(), transaction.atomic():
            _check_no_rows()
            tables.replace_all_tables(description["migrations"], description["last_ids"], directory)
            cache.clear()  # Primary keys assigned after the backup will be reused.
            Backup.objects.filter(pk=description.get("backup_id", 0)).delete()  # STARTED in its own snapshot.
            backup.save()
            record_event(None, "backup.restored", backup)
            for path in blocklist_paths:
                import_blocklist(path)
            for name, root in archive.get_storage_roots().items():
                for source in archive.iter_files(directory / name):
                    if not (destination := root / source.relative_to(directory / name)).exists():
                        moved_paths.append(destination)
                        _move_file(source, destination)
    except BaseException:
        # An interrupt can arrive after the commit, and then the files must stay.
        if not _has_rows():
            for path in moved_paths:
                path.unlink(missing_ok=True)
        raise
    return backup


def _move_file(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.rename(destination)
    except OSError:  # The destination is on another file system.
        copy_file_atomically(source, destination)
        source.unlink()


def _read_description(directory: Path) -> dict[str, Any]:
    try:
        description = parse_json((directory / archive.DESCRIPTION_FILENAME).read_bytes())
        is_supported = description["format"] == archive.FORMAT_VERSION
    except FileNotFoundError, ValueError, KeyError, TypeError:
        raise archive.build_format_error() from None
    if not is_supported:
        raise tables.build_version_error()
    return dict(description)


def _check_no_foreign_files(directory: Path) -> None:
    """Allow only stored files that equal their copy in `directory`, such as those of a killed restore."""
    for name, root in archive.get_storage_roots().items():
        for path in archive.iter_files(root):
            extracted = directory / name / path.relative_to(root)
            if path.suffix == ".partial":
                path.unlink()
            elif not (extracted.is_file() and filecmp.cmp(path, extracted, shallow=False)):
                raise InvalidStateError(
                    _("%(path)s already holds files. Restore into an empty data folder.") % {"path": root}
                )


def _check_no_rows() -> None:
    if _has_rows():
        raise InvalidStateError(
            _("This site already holds a corpus or an account. Restore into an empty one.")
        )


def _has_rows() -> bool:
    table_names = connection.introspection.table_names()
    return any(model._meta.db_table in table_names and model.objects.exists() for model in (Corpus, User))
