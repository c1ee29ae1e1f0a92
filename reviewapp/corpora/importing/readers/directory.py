"""The directory of an import: its archives, its manifest, and the files that the manifest names."""

import os
import re
import shutil
import unicodedata
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath

from django.utils.translation import gettext as _

from modeling import transcripts
from modeling.errors import InvalidInputError, UserFacingError
from reviewapp.core.archives import (
    SUPPORTED_SUFFIX,
    check_extracted_size,
    extract_archive,
    is_archive,
    open_archive,
)
from reviewapp.core.paths import resolve_within
from reviewapp.core.tables.reader import SUFFIXES
from reviewapp.corpora.importing.readers.manifest import is_manifest, read_manifest

# Used to find a release's recordings. A manifest can name a file with any suffix.
AUDIO_SUFFIXES = (".wav", ".mp3", ".flac", ".m4a", ".ogg", ".opus")
COPIED_SUFFIXES = (*SUFFIXES, *transcripts.SUFFIXES)
# An empty file in the root directory that `extract_archives` returns.
EXTRACTION_MARKER = ".extracted"
MANIFEST_STEMS = ("manifest", "清单")


def list_files(directory: Path) -> list[Path]:
    """Return all files under `directory`, except hidden files and Office lock files."""
    paths = sorted(directory.rglob("*"))
    return [path for path in paths if not path.name.startswith((".", "~$")) and path.is_file()]


def extract_archives(path: Path, temporary_directory: Path, *, encoding: str | None = None) -> Path:
    """Extract an archive, or a directory of archives and tables, under `scratch`, and return its root.

    Return any other `path` unchanged.
    """
    if not path.exists():
        raise InvalidInputError(_("There is no file named %(name)s.") % {"name": path})
    files = list_files(path) if path.is_dir() else [path]
    archives = [file for file in files if is_archive(file)]
    other_suffixes = {file.suffix.lower() for file in files if not is_archive(file)}
    if not archives or other_suffixes.intersection(AUDIO_SUFFIXES):
        return path
    if other_suffixes.difference(COPIED_SUFFIXES) and contains_manifest(path, encoding=encoding):
        return path  # The other files may be the manifest's recordings.
    root = temporary_directory / ("unpacked" + re.sub(r"\W", "", encoding or ""))
    if root.exists():  # The preceding dry run extracted it.
        return root
    check_extracted_size(archives, temporary_directory, encoding)
    # A challenge's training and test parts are separate archives, with the label tables beside them.
    partial_root = root.with_suffix(".partial")
    for file in files:
        target = partial_root / (file.relative_to(path) if path.is_dir() else file.name)
        target.parent.mkdir(parents=True, exist_ok=True)
        if file in archives:
            extract_archive(file, target.with_name(SUPPORTED_SUFFIX.sub("", target.name) or "_"), encoding)
        elif file.suffix.lower() in COPIED_SUFFIXES:
            shutil.copyfile(file, target)
    (partial_root / EXTRACTION_MARKER).touch()
    return partial_root.rename(root)


def require_archives_extracted(directory: Path, *, encoding: str | None = None) -> None:
    """Raise if an archive in `directory` may hold a recording or transcript that is not also extracted."""
    files = list_files(directory)
    file_names = {file.name for file in files}
    for archive in filter(is_archive, files):
        with open_archive(archive, encoding) as entries:
            missing_names = {PureWindowsPath(entry.name).name for entry in entries} - file_names
        if any(
            (name.lower().endswith((*AUDIO_SUFFIXES, ".cha")) or is_archive(Path(name))) and name[0] != "."
            for name in missing_names
        ):
            raise InvalidInputError(
                _("%(name)s holds recordings that are not unpacked. Unpack it, or take it out of the folder.")
                % {"name": archive.name}
            )


def contains_manifest(directory: Path, *, encoding: str | None = None) -> bool:
    return any(
        path.stem.lower() in MANIFEST_STEMS or _has_participant_rows(path, encoding)
        for path in _list_tables(directory)
    )


def find_manifest(directory: Path, *, encoding: str | None = None) -> Path:
    """Return the table that is named as a manifest, or the only table, or the only one that reads as one."""
    tables = _list_tables(directory)
    candidates = [path for path in tables if path.stem.lower() in MANIFEST_STEMS] or [
        path for path in tables if len(tables) == 1 or is_manifest(path, encoding)
    ]
    if not candidates:
        raise InvalidInputError(
            _(
                "No manifest was found, nor the folders of ADReSS, ADReSSo or NCMMSC. "
                "Add a CSV or XLSX file that lists the recordings."
            )
        )
    if len(candidates) > 1:
        raise InvalidInputError(
            _("Several files could be the manifest (%(names)s). Keep only one.")
            % {"names": ", ".join(str(path.relative_to(directory)) for path in candidates[:5])}
        )
    return candidates[0]


def _list_tables(directory: Path) -> list[Path]:
    return [path for path in list_files(directory) if path.suffix.lower() in SUFFIXES]


def _has_participant_rows(path: Path, encoding: str | None) -> bool:
    try:
        return any(
            "participant_id" in entry.values for entry in read_manifest(path, encoding=encoding).entries
        )
    except UserFacingError:
        return False


class CorpusDirectory:
    """Finds files by name, ignoring case and Unicode normalisation as Windows and macOS do."""

    def __init__(self, root: Path, names: Iterable[str], *, loose: bool) -> None:
        """`loose` means that the files were uploaded individually, so their directories are lost."""
        self.root, self.loose = root, loose
        self._list_children = cache(lambda path: _group_by_name(path.iterdir() if path.is_dir() else ()))
        self._paths_by_basename: dict[str, set[str]] = {}
        for name in map(_normalize_name, names):
            self._paths_by_basename.setdefault(PurePosixPath(name).name, set()).add(name)

    def find_file(self, name: str) -> Path | None:
        if self.loose:
            resolve_within(self.root, name)
            name = PurePosixPath(name).name
            if len(self._paths_by_basename[_normalize_name(name)]) > 1:
                raise InvalidInputError(
                    _("Several folders hold a file named %(name)s. Upload the whole folder, or a ZIP.")
                    % {"name": name}
                )
        path = resolve_within(self.root, name)
        # Unlike Path.is_file, this returns False for a name that is too long.
        if not os.path.isfile(path):  # noqa: PTH113
            path = self.root
            for part in PurePosixPath(name).parts:
                matches = self._list_children(path).get(_normalize_name(part), [])
                if len(matches) != 1:
                    return self._find_extracted(name)
                path = matches[0]
            resolve_within(self.root, str(path.relative_to(self.root)))
        return path if path.is_file() else None

    def _find_extracted(self, name: str) -> Path | None:
        """Return the only file whose path ends with `name`, for a manifest that was beside its archives."""
        normalized_path = PurePosixPath(_normalize_name(name))
        matches = [
            path
            for path in self._extracted_files.get(normalized_path.name, [])
            if _normalize_name(path.as_posix()).endswith(f"/{normalized_path}")
        ]
        return matches[0] if len(matches) == 1 else None

    @cached_property
    def _extracted_files(self) -> dict[str, list[Path]]:
        return _group_by_name(list_files(self.root) if (self.root / EXTRACTION_MARKER).exists() else ())


def _group_by_name(paths: Iterable[Path]) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    for path in paths:
        groups.setdefault(_normalize_name(path.name), []).append(path)
    return groups


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
