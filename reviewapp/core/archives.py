"""Listing and extraction of ZIP and tar archives, within limits on their size."""

import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from compression.zstd import ZstdError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

from django.utils.translation import gettext as _

from modeling.errors import ConfigurationError, InvalidInputError
from modeling.text.decoding import build_encoding_error, decode_text
from reviewapp.core.infrastructure_errors import describe_infrastructure_error, get_disk_full_message
from reviewapp.core.paths import resolve_within

MAX_EXTRACTED_BYTES = 32 * 2**30
MAX_FILE_COUNT = 100_000
ZIP_UTF8_FLAG = 0x800
SUPPORTED_SUFFIX = re.compile(r"\.(zip|tar(\.(gz|bz2|xz|zst))?|tgz|tbz2|txz)$", re.IGNORECASE)
# Other formats, volumes of a split archive, and compressed single recordings.
UNSUPPORTED_SUFFIX = re.compile(
    r"\.(rar|7z|zipx|[rz]\d\d|(7z|zip|rar|tar|tgz|gz)\.\d{3}|(wav|mp3|flac)\.(gz|bz2|xz|zst))$", re.IGNORECASE
)
CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, ZstdError),
    *(EOFError, RuntimeError, ValueError, OSError),
)


@dataclass(frozen=True)
class ArchiveEntry:
    name: str  # Bytes of an undeclared encoding are surrogate escapes until `_decode_names` runs.
    size: int  # As declared. Neither zipfile nor tarfile returns more.
    open_file: Callable[[], IO[bytes] | None]


def is_archive(path: Path) -> bool:
    return bool(SUPPORTED_SUFFIX.search(path.name) or UNSUPPORTED_SUFFIX.search(path.name))


def check_extracted_size(archives: list[Path], output_directory: Path, encoding: str | None) -> None:
    """Raise if `archives` together exceed the limits, or the free space in `output_directory`."""
    sizes: list[int] = []
    for archive in archives:
        with open_archive(archive, encoding) as entries:
            sizes += [entry.size for entry in entries]
        _check_limits(len(sizes), sum(sizes))
    if sum(sizes) > shutil.disk_usage(output_directory).free:
        raise ConfigurationError(get_disk_full_message())


def extract_archive(archive: Path, output_directory: Path, encoding: str | None) -> None:
    with open_archive(archive, encoding) as entries:
        for entry in entries:
            if not entry.name.startswith("__MACOSX") and not entry.name.endswith("\\"):
                path = resolve_within(output_directory, entry.name)
                path.parent.mkdir(parents=True, exist_ok=True)
                if source := entry.open_file():
                    with source, path.open("wb") as target:
                        shutil.copyfileobj(source, target)


@contextmanager
def open_archive(path: Path, encoding: str | None) -> Iterator[list[ArchiveEntry]]:
    """Yield the files in the archive at `path`. Convert a read error in the block to InvalidInputError."""
    if UNSUPPORTED_SUFFIX.search(path.name):
        raise InvalidInputError(
            _(
                "%(name)s is an archive that cannot be read; expected a single ZIP or tar file. "
                "Extract it, then remove it from the folder."
            )
            % {"name": path.name}
        )
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as zip_file:
                yield _decode_names(_list_zip_entries(zip_file), encoding)
        else:
            with tarfile.open(path, encoding="ascii", errors="surrogateescape") as tar_file:
                yield _decode_names(_list_tar_entries(tar_file), encoding)
    except CORRUPTION_ERRORS as error:
        if isinstance(error, PermissionError) or describe_infrastructure_error(error):
            raise
        if isinstance(error, UnicodeDecodeError):
            raise build_encoding_error(path.name, encoding) from None
        raise InvalidInputError(
            _("%(name)s cannot be unpacked. It is damaged, or has a password or an unusual compression.")
            % {"name": path.name}
        ) from None


def _list_zip_entries(archive: zipfile.ZipFile) -> Iterator[ArchiveEntry]:
    for member in archive.infolist():
        if (name := member.filename) and not member.is_dir():
            # A Unicode path field, which WinRAR writes, has replaced `filename` if the two names differ.
            if not member.flag_bits & ZIP_UTF8_FLAG and Path(name) == Path(member.orig_filename):
                name = name.encode("cp437").decode("ascii", "surrogateescape")
            yield ArchiveEntry(name, member.file_size, partial(archive.open, member))


def _list_tar_entries(archive: tarfile.TarFile) -> Iterator[ArchiveEntry]:
    total_bytes = 0
    for file_count, member in enumerate(archive, 1):
        # A tar has no index, so listing it decompresses it: check the limits before each entry's data.
        total_bytes += member.size
        _check_limits(file_count, total_bytes)
        if member.isfile():
            yield ArchiveEntry(member.name, member.size, partial(archive.extractfile, member))
        elif not member.isdir():
            raise InvalidInputError(
                _("The archive entry %(name)s is a link or a device; expected a regular file.")
                % {"name": member.name.encode(errors="replace").decode()}
            )
    if archive.fileobj:
        archive.fileobj.read(2**20)  # Reading past the padding verifies the checksum.


def _decode_names(entries: Iterable[ArchiveEntry], encoding: str | None) -> list[ArchiveEntry]:
    """Decode the names whose encoding the archive does not declare, all with the same encoding."""
    entries = list(entries)
    names = [entry.name for entry in entries if re.search("[\udc80-\udcff]", entry.name)]
    decoded = decode_text("\n".join(names).encode("ascii", "surrogateescape"), encoding).split("\n")
    if names and len(decoded) != len(names):
        raise ValueError("an entry name contains a line break")
    decoded_names = dict(zip(names, decoded, strict=False))
    return [replace(entry, name=decoded_names.get(entry.name, entry.name)) for entry in entries]


def _check_limits(file_count: int, total_bytes: int) -> None:
    if file_count > MAX_FILE_COUNT or total_bytes > MAX_EXTRACTED_BYTES:
        raise InvalidInputError(_("The archive holds more than 100,000 files or 32 GB. Import it in parts."))
