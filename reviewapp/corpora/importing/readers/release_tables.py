"""Reading of a release's label, score and speaker tables, identified by headings since users rename them."""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, UserFacingError
from reviewapp.core.tables.cells import check_cell
from reviewapp.core.tables.reader import SUFFIXES, Row, normalize_heading, read_table
from reviewapp.corpora.importing.readers.columns import BLANKS, CODED, HEADINGS
from reviewapp.corpora.importing.readers.manifest import ImportProblem, Manifest, ManifestEntry
from reviewapp.models.corpora import Release

# In order of precedence: in a table with `adressfname`, `id` is the session in the Pitt corpus.
RECORDING_HEADINGS = ("adressfname", "filename", "file", "name", "id")
COLUMNS_BY_HEADING = {
    heading: column for heading, column in HEADINGS.items() if column in ("label", "mmse", "age", "sex")
} | {"dx": "label", "diagnosis": "label"}
KNOWN_HEADINGS = {heading: heading for heading in (*RECORDING_HEADINGS, *COLUMNS_BY_HEADING)}
PITT_SESSION = re.compile(r"(\d+)-\d+")
# Only ADReSS documents its numeric labels. NCMMSC's organisers use two different numberings.
ADRESS_LABELS = {"0": "HC", "1": "AD"}


def apply_release_tables(
    manifest: Manifest, *, files: Sequence[Path], label_paths: Sequence[Path], encoding: str | None
) -> None:
    """Fill `manifest.entries` from `label_paths` and the tables among `files`, and note which were used."""
    tables = [path for path in files if path.suffix.lower() in (".txt", *SUFFIXES)]
    explicit_paths = {path.resolve() for path in label_paths}
    used, unused = list[Path](), list[Path]()
    for path in dict.fromkeys(path.resolve() for path in (*label_paths, *tables)):
        try:
            rows, notices = _read_rows(path, encoding)
        except UserFacingError:
            if path in explicit_paths:
                raise
            rows, notices = [], []
        (used if _apply_table(rows, manifest, path.name) else unused).append(path)
        manifest.notes += [f"{path.name}: {notice}" for notice in notices if path in used]

    if any("label" not in entry.values for entry in manifest.entries):
        message = _("No row of %(name)s names one of these recordings.")
        manifest.problems += [
            ImportProblem(None, "", message % {"name": path.name})
            for path in unused
            if path in explicit_paths
        ]
    for message, paths in ((_("Tables read: %(names)s."), used), (_("Tables not used: %(names)s."), unused)):
        if paths:
            manifest.notes.append(message % {"names": ", ".join(path.name for path in paths)})


def _read_rows(path: Path, encoding: str | None) -> tuple[list[tuple[Row, str]], list[str]]:
    """Return each row with the casefolded code of its recording, and the table's notices."""
    expected = _("%(name)s needs a column ID, and a column Label, Dx or MMSE.") % {"name": path.name}
    try:
        table = read_table(
            path, lambda heading: KNOWN_HEADINGS.get(normalize_heading(heading)), encoding=encoding
        )
    except UserFacingError as error:
        raise InvalidInputError(f"{error} {expected}") from None
    if not (column := next((name for name in RECORDING_HEADINGS if name in table.columns), None)):
        raise InvalidInputError(expected)
    # A number format can supply the prefix of a code, as "S"000 does.
    names = (getattr(cell := row.cells.get(column, ""), "displayed_text", "") or cell for row in table.rows)
    codes = (PureWindowsPath(name).stem.casefold() for name in names)
    return list(zip(table.rows, codes, strict=True)), table.notices


def _apply_table(rows: list[tuple[Row, str]], manifest: Manifest, table_name: str) -> bool:
    """Return whether any of `rows` applied to `manifest`."""
    if any({"adressfname", "id"} <= row.cells.keys() for row, _code in rows):
        # The speaker table. Its other columns describe the Pitt corpus, not the challenge.
        sessions = ((code, PITT_SESSION.fullmatch(row.cells.get("id", ""))) for row, code in rows)
        speakers = {code: session[1] for code, session in sessions if session}
        manifest.speakers |= speakers
        return bool(speakers)
    entries = {entry.code.casefold(): entry for entry in manifest.entries}
    matches = [(entries[code], row) for row, code in rows if code in entries]
    for entry, row in matches:
        manifest.problems += _apply_row(entry, row, table_name)
    return bool(matches)


def _apply_row(entry: ManifestEntry, row: Row, table_name: str) -> list[ImportProblem]:
    if row.overflows:
        return [
            ImportProblem(row.number, "", f"{table_name}: " + _("This row has a value under no heading."))
        ]
    problems = []
    for heading, cell in row.cells.items():
        column = COLUMNS_BY_HEADING.get(heading)
        # The releases do not document which digit means which sex.
        if not column or (column == "sex" and cell.isdigit()):
            continue
        if column == "label" and entry.release == Release.ADRESS:
            cell = ADRESS_LABELS.get(cell.removesuffix(".0"), cell)
        try:
            if normalize_heading(check_cell(cell)) in BLANKS:
                continue
            value = CODED[column](cell)
            if (existing_value := entry.values.setdefault(column, value)) != value:
                raise InvalidInputError(
                    _("%(code)s has %(given)s here, but %(known)s elsewhere in the release.")
                    % {"code": entry.code, "given": value, "known": existing_value}
                )
        except UserFacingError as error:
            problems.append(ImportProblem(row.number, column, f"{table_name}: {error}"))
    return problems
