"""Conversion of the input path of an import to a manifest and the directory of its files."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, UserFacingError
from reviewapp.core.tables.reader import Table
from reviewapp.corpora.importing.readers.directory import (
    CorpusDirectory,
    contains_manifest,
    extract_archives,
    find_manifest,
    list_files,
    require_archives_extracted,
)
from reviewapp.corpora.importing.readers.manifest import Manifest, read_manifest, read_manifest_table
from reviewapp.corpora.importing.readers.mapping import ImportMapping
from reviewapp.corpora.importing.readers.proposals import AUDIO_CELL
from reviewapp.corpora.importing.readers.releases import read_release


def read_input(
    path: Path,
    *,
    label_tables: Sequence[Path],
    temporary_directory: Path,
    loose: bool,
    mapping: ImportMapping | None = None,
    encoding: str | None = None,
) -> tuple[Manifest, CorpusDirectory]:
    """Read `path`: a manifest, an archive or a directory. A manifest takes precedence over a release."""
    root = extract_archives(path, temporary_directory, encoding=encoding)
    if (
        root.is_dir()
        and not contains_manifest(root, encoding=encoding)
        and (manifest := read_release(root, label_tables, encoding=encoding))
    ):
        require_archives_extracted(root, encoding=encoding)
        directory = CorpusDirectory(root, (), loose=False)
    else:
        table_path = find_manifest(root, encoding=encoding) if root.is_dir() else root
        if label_tables:
            raise InvalidInputError(
                _("A file of labels goes with a challenge's folder. A manifest has a column label.")
            )
        manifest = read_manifest(table_path, mapping, encoding)
        loose = loose and table_path.parent == path
        directory = CorpusDirectory(table_path.parent, manifest.list_referenced_files(), loose=loose)
        if manifest.entries:
            manifest.unused_files = _list_unused_files(
                root, table_path, manifest.list_referenced_files(), directory
            )
    manifest.read_transcript_files(directory.find_file, encoding)
    return manifest, directory


def read_input_table(
    path: Path, temporary_directory: Path, mapping: ImportMapping, encoding: str | None
) -> Table:
    """Return the manifest in `path` under its own headings, without parsing its cells."""
    root = extract_archives(path, temporary_directory, encoding=encoding)
    return read_manifest_table(
        find_manifest(root, encoding=encoding) if root.is_dir() else root, mapping, encoding
    )


def _list_unused_files(
    root: Path, table_path: Path, names: Sequence[str], directory: CorpusDirectory
) -> list[str]:
    """Return the files under `root` that none of `names` refers to, relative to `root`.

    If `root` is the table itself, its directory can contain anything. Then only the audio files beside
    a referenced file are listed.
    """
    used_paths = {table_path.resolve()}
    for name in names:
        with suppress(UserFacingError, OSError):  # Staging reports these by row.
            if path := directory.find_file(name):
                used_paths.add(path.resolve())
    if root.is_dir():
        paths = list_files(root)
    else:
        root = root.parent.resolve()
        parents = {
            path.parent for path in used_paths if path != table_path.resolve() and path.is_relative_to(root)
        }
        paths = sorted(
            path for parent in parents for path in parent.glob("[!.]*") if AUDIO_CELL.search(path.name)
        )
    return [path.relative_to(root).as_posix() for path in paths if path.resolve() not in used_paths]
