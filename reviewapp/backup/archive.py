"""An uncompressed tar file whose last member lists the others' checksums, in the format of `sha256sum`."""

import hashlib
import os
import shutil
import tarfile
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, zip_longest
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from django.conf import settings
from django.utils.translation import gettext as _

from modeling.errors import ConfigurationError, InvalidInputError, UserFacingError
from reviewapp.core.paths import resolve_within

FORMAT_VERSION = 1
CHECKSUMS_FILENAME = "SHA256SUMS"
DESCRIPTION_FILENAME = "backup.json"
VERIFICATION_FILENAME = "verification.json"
VERIFICATION_FIELDS = ("damaged_file_count", "damaged_files", "weight_checksums")  # Fields of `Backup`.


def get_storage_roots() -> dict[str, Path]:
    """Return the stored directories, by their name in an archive."""
    return {"media": settings.MEDIA_ROOT, "runs": settings.RUNS_DIR}


def write_archive(
    members: Iterable[tuple[str, IO[bytes]]], target: IO[bytes], temporary_directory: Path
) -> None:
    """Write the (name, file) pairs in `members` and their checksums to `target`, and flush it to disk."""
    with TemporaryFile(dir=temporary_directory) as checksums:
        for name, file in members:
            checksums.write(_format_checksum_line(name, file))
            _append_member(target, name, file)
        _append_member(target, CHECKSUMS_FILENAME, checksums).close()  # Writes the end-of-archive marker.
    target.flush()
    os.fsync(target.fileno())


def _append_member(target: IO[bytes], name: str, file: IO[bytes]) -> tarfile.TarFile:
    header = tarfile.TarInfo(name)
    header.size, header.mode, header.mtime = file.seek(0, os.SEEK_END), 0o600, int(time.time())
    file.seek(0)
    # One TarFile per member: `addfile` keeps every header in memory, and `stream=True` affects only reading.
    tar = tarfile.TarFile(fileobj=target, mode="w")
    tar.addfile(header, file)
    return tar


def extract_archive(archive: Path, directory: Path) -> None:
    """Extract `archive` into `directory`. Raise InvalidInputError unless every checksum matches."""
    if shutil.disk_usage(directory).free < archive.stat().st_size:
        raise ConfigurationError(_("The data folder's disk has too little room for this backup."))
    with TemporaryFile(dir=directory) as actual_checksums:
        try:
            with tarfile.TarFile(archive, stream=True) as tar:
                while member := tar.next():
                    line = _extract_member(tar, member, directory)
                    actual_checksums.write(b"" if member.name == CHECKSUMS_FILENAME else line)
            expected_checksums = (directory / CHECKSUMS_FILENAME).open("rb")
        except tarfile.TarError, UserFacingError, ValueError, FileExistsError, FileNotFoundError:
            raise build_format_error() from None
        actual_checksums.seek(0)
        with expected_checksums:
            for actual, expected in zip_longest(actual_checksums, expected_checksums):
                if actual != expected:
                    name = (actual or expected).partition(b"  ")[2].decode(errors="replace").strip()
                    raise InvalidInputError(
                        _("The backup is damaged: %(name)s fails its checksum.") % {"name": name}
                    )
    # Concurrent fsync calls share a journal commit.
    with ThreadPoolExecutor(32) as pool:
        for paths in batched(iter_files(directory), 1000, strict=False):
            list(pool.map(_sync_file, paths))


def iter_files(directory: Path) -> Iterable[Path]:
    return (parent / name for parent, _directories, names in directory.walk() for name in names)


def build_format_error() -> InvalidInputError:
    return InvalidInputError(_("This file is not a CogReview backup, or it is incomplete."))


def _extract_member(tar: tarfile.TarFile, member: tarfile.TarInfo, directory: Path) -> bytes:
    """Write `member` under `directory` and return its checksum line."""
    if member.type != tarfile.REGTYPE or not (source := tar.extractfile(member)):
        raise tarfile.TarError
    path = resolve_within(directory, member.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x+b") as file:
        shutil.copyfileobj(source, file)
        return _format_checksum_line(member.name, file)


def _format_checksum_line(name: str, file: IO[bytes]) -> bytes:
    file.seek(0)
    return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {name}\n".encode()  # type: ignore[call-overload]


def _sync_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
