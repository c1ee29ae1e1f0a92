"""Parsing of a manifest: a table with a row per recording, or a row per participant and a column per task."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from modeling import transcripts
from modeling.errors import InvalidInputError, UserFacingError
from reviewapp.core.tables.cells import check_cell, parse_code
from reviewapp.core.tables.reader import Row, Table, normalize_heading, read_raw_table
from reviewapp.corpora.importing.readers import proposals
from reviewapp.corpora.importing.readers.columns import (
    CODED,
    FREE,
    SOURCE_HEADINGS,
    TASKS,
    is_blank_marker,
    parse_line,
    parse_transcript,
    resolve_column,
)
from reviewapp.corpora.importing.readers.mapping import (
    BLANK,
    EXCLUDED,
    IGNORED,
    VALUE_KINDS,
    ImportMapping,
    check_targets,
    fold_text,
    get_column_target,
    get_column_task,
    get_value_target,
    resolve_headings,
)

CODE_COLUMNS = ("participant_id", "recording_id", "audio", "task", "visit")


@dataclass(frozen=True)
class ImportProblem:
    row: int | None
    column: str
    message: str
    heading: str = ""  # The table's own heading of `column`.


@dataclass
class ManifestEntry:
    """One recording. `values`, `explanations`, `predictions` and `variables` omit blank cells."""

    row: int | None  # None for a file in a challenge release. Several entries can have the same row.
    code: str
    values: dict[str, Any] = field(default_factory=dict)
    explanations: dict[str, str] = field(default_factory=dict)
    predictions: dict[str, str] = field(default_factory=dict)
    release: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    headings: dict[str, str] = field(default_factory=dict)  # The table's own heading, by column.

    def get_heading(self, column: str) -> str:
        return self.headings.get(column, column)

    def build_problem(self, column: str, message: str) -> ImportProblem:
        if not (self.row or self.code in message):
            message = f"{self.code}: {message}"
        return ImportProblem(self.row, column, message, self.get_heading(column))


@dataclass
class Manifest:
    entries: list[ManifestEntry] = field(default_factory=list)
    problems: list[ImportProblem] = field(default_factory=list)
    ignored_columns: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    speakers: dict[str, str] = field(default_factory=dict)  # Pitt speaker IDs, by lower-case recording code.
    headings: dict[str, str] = field(default_factory=dict)  # The table's own heading, by column.
    mapping: ImportMapping = field(default_factory=ImportMapping)
    unused_files: list[str] = field(default_factory=list)
    has_diagnosis_column: bool = False  # Also true if that column is ignored.
    needs_mapping: bool = False  # A heading or value is neither standard nor mapped.

    def list_referenced_files(self) -> list[str]:
        """Return the relative paths of the audio and transcript files that the entries reference."""
        columns = ("audio", "transcript_file")
        return [name for entry in self.entries for column in columns if (name := entry.values.get(column))]

    def read_transcript_files(self, find_file: Callable[[str], Path | None], encoding: str | None) -> None:
        for entry in self.entries:
            if name := entry.values.get("transcript_file"):
                try:
                    if "transcript" in entry.values:
                        raise InvalidInputError(_("Give the transcript either as text or as a file."))
                    if not (path := find_file(name)):
                        raise InvalidInputError(_("The file was not found."))
                    entry.values["transcript"] = transcripts.read_transcript(path, encoding=encoding)
                except UserFacingError as error:
                    self.problems.append(entry.build_problem("transcript_file", f"{name}: {error}"))


def read_manifest_table(path: Path, mapping: ImportMapping, encoding: str | None) -> Table:
    """Read every column of the table at `path`, keyed by its own heading."""
    return read_raw_table(
        path,
        lambda heading: get_column_target(heading, mapping) or resolve_column(heading),
        encoding=encoding,
    )


def is_manifest(path: Path, encoding: str | None = None) -> bool:
    """Return whether the table at `path` lists recordings, under any headings."""
    try:
        table = read_manifest_table(path, {}, encoding)
    except UserFacingError:
        return False
    return any(
        resolve_column(heading) in ("audio", "recording_id")
        or proposals.is_audio_column(proposals.list_sample_cells(table, heading))
        for heading in table.columns
    )


def read_manifest(path: Path, mapping: ImportMapping | None = None, encoding: str | None = None) -> Manifest:
    mapping = mapping or {}
    table = read_manifest_table(path, mapping, encoding)
    targets = resolve_headings(table.columns, mapping)
    try:
        _check_headings(table, targets, mapping)
    except InvalidInputError as error:
        # No headings are reported: in a table with no header row they are the first participant's data.
        return Manifest(problems=[ImportProblem(None, "", str(error))], needs_mapping=True)
    headings = {column: heading for heading, column in targets.items() if column != IGNORED}
    manifest = Manifest(
        ignored_columns=[heading for heading in table.columns if heading not in headings.values()],
        notes=list(table.notices),
        headings=headings,
        mapping={"columns": mapping.get("columns", {}), "values": mapping.get("values", {})},
        needs_mapping=len(targets) < len(table.columns),
    )
    _inspect_columns(table, targets, manifest)
    if "diagnosis" in headings and "label" not in headings:
        headings["label"] = headings.pop("diagnosis")
    _clear_missing_numbers(table, headings)
    _RowParser(manifest).parse_rows(table.rows)
    return manifest


def _check_headings(table: Table, targets: dict[str, str], mapping: ImportMapping) -> None:
    for heading in mapping.get("required_headings", ()):
        if fold_text(heading) not in map(fold_text, table.columns):
            raise InvalidInputError(_("The table has no column “%(heading)s”.") % {"heading": heading})
    for heading in table.columns:
        if heading not in targets and normalize_heading(heading).startswith(tuple(SOURCE_HEADINGS)):
            raise InvalidInputError(
                _("Name the source in the heading “%(heading)s” after a colon, as in explanation:Gemini.")
                % {"heading": heading}
            )
    check_targets(targets)


def _inspect_columns(table: Table, targets: dict[str, str], manifest: Manifest) -> None:
    """Set `manifest.has_diagnosis_column`, and report columns that are unsafe to omit or to keep."""
    has_label = bool({"label", "diagnosis"} & set(targets.values()))
    for heading in table.columns:
        target, cells, message = targets.get(heading), proposals.list_sample_cells(table, heading), ""
        kind = (target or IGNORED).partition(":")[0]
        if kind in ("label", "diagnosis"):
            # A standard label column documents that scores fill its blanks.
            manifest.has_diagnosis_column |= resolve_column(heading) != "label"
        elif kind in (IGNORED, "variable") and proposals.is_diagnosis_column(heading, cells):
            manifest.has_diagnosis_column = True
            if not (target or has_label):
                message = _(
                    "The column “%(heading)s” looks like a diagnosis. Map it to diagnosis, or to ignored."
                )
        if not target and any(map(get_column_task, targets.values())) and proposals.is_audio_column(cells):
            message = _("The column “%(heading)s” lists audio files. Map it to a task, or to ignored.")
        if message:
            manifest.problems.append(ImportProblem(None, "", message % {"heading": heading}, heading))
        if kind == "variable" and proposals.is_identifier_column(heading, cells):
            message = _(
                "The column “%(heading)s” may identify people, and is stored and exported as a variable."
            )
            manifest.notes.append(message % {"heading": heading})


def _clear_missing_numbers(table: Table, headings: dict[str, str]) -> None:
    """Blank markers such as "未测" in kept columns of numbers or dates, which would make them categories."""
    for column, heading in headings.items():
        if column.startswith("variable:") and resolve_column(heading) != column:
            cells = {row.cells.get(heading, "") for row in table.rows}
            # "无" (none) can mean zero, and "#N/A" is reported as an error value.
            markers = {cell for cell in cells if is_blank_marker(column, cell) and cell[:1] not in "无#+＋"}
            if all(
                re.fullmatch(r"(-?\d[\d./年月日-]*)?", cell) for cell in cells - markers
            ) and cells - markers - {""}:
                for row in table.rows:
                    if row.cells.get(heading) in markers:
                        del row.cells[heading]


class _RowParser:
    """Appends the entries, problems and notes of a table's rows to `manifest`."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        headings = manifest.headings
        # The headings of each entry of a row, by task. The only task of a row per recording is "".
        self.task_headings = {
            task: {
                column.partition(":")[0] if get_column_task(column) else column: heading
                for column, heading in headings.items()
                if get_column_task(column) in ("", task)
            }
            for task in [task for task in map(get_column_task, headings) if task] or [""]
        }
        self.is_wide = "" not in self.task_headings
        self.transcript_columns = sorted(
            (
                column
                for column in headings
                if column.startswith("transcript:") and not get_column_task(column)
            ),
            key=lambda column: int(column.partition(":")[2]),
        )

    def parse_rows(self, rows: list[Row]) -> None:
        manifest, excluded_rows, empty_rows = self.manifest, [], []
        for row in rows:
            if row.overflows:
                message = _(
                    "This row has a value under no heading. Put quotation marks round text with a comma."
                )
                manifest.problems.append(ImportProblem(row.number, "", message))
            elif self._is_excluded(row):
                excluded_rows.append(row.number)
            elif not self._parse_row(row):
                empty_rows.append(row.number)
        # Each entry of a row reports the problems of the cells that they share.
        manifest.problems = list(dict.fromkeys(manifest.problems))
        for message, numbers in (
            (_("Rows excluded by the mapping (%(count)d): %(rows)s."), excluded_rows),
            (_("Rows with no audio file, which are not imported (%(count)d): %(rows)s."), empty_rows),
        ):
            if numbers:
                manifest.notes.append(message % {"count": len(numbers), "rows": ", ".join(map(str, numbers))})
        if not (manifest.entries or manifest.problems):
            manifest.problems.append(ImportProblem(None, "", _("No row remains to be imported.")))

    def _is_excluded(self, row: Row) -> bool:
        return any(
            get_value_target(column, row.cells.get(heading, ""), self.manifest.mapping) == EXCLUDED
            for column, heading in self.manifest.headings.items()
        )

    def _parse_row(self, row: Row) -> bool:
        """Add the entries of `row`. Return False if it has a column per task and all of them are blank."""
        has_recording = False
        code_headings: dict[str, str] = {}
        for task, headings in self.task_headings.items():
            problem_count = len(self.manifest.problems)
            entry = self._parse_entry(row, task, headings)
            if entry.code in code_headings:
                message = _("“%(heading)s” in this row names the same recording.")
                self._add_problem(entry, "audio", message % {"heading": code_headings[entry.code]})
            elif entry.code:
                code_headings[entry.code] = entry.get_heading("audio")
                self.manifest.entries.append(entry)
            elif not entry.values.keys() & {"audio", "recording_id"} and (
                not self.is_wide or entry.values.keys() & {"transcript", "transcript_file"}
            ):
                self._add_problem(entry, "audio", _("This row names neither an audio file nor a recording."))
            has_recording |= bool(entry.code) or len(self.manifest.problems) > problem_count
        return has_recording

    def _parse_entry(self, row: Row, task: str, headings: dict[str, str]) -> ManifestEntry:
        entry = ManifestEntry(row.number, "", {"task": task} if task else {}, headings=headings)
        named_cells = {
            "explanation": entry.explanations,
            "prediction": entry.predictions,
            "variable": entry.variables,
        }
        for column, heading in headings.items():
            kind, _colon, name = column.partition(":")
            try:
                if (value := self._parse_cell(kind, row.cells.get(heading, ""))) is None:
                    continue
                if kind in named_cells:
                    named_cells[kind][parse_line(name)] = value
                else:
                    entry.values[column] = value
            except UserFacingError as error:
                self._add_problem(entry, column, str(error))
                self.manifest.needs_mapping |= kind in VALUE_KINDS
                entry.values[kind] = None  # Prevents a second problem, about a missing value.
        values = entry.values
        continuation = "".join(values.pop(column, "") for column in self.transcript_columns)
        if text := (values.get("transcript") or "") + continuation:
            try:
                values["transcript"] = parse_transcript(text)
            except UserFacingError as error:
                self._add_problem(entry, "transcript", str(error))
                values["transcript"] = None
        if "diagnosis" in headings:
            values.setdefault("diagnosis", "")
        entry.code = values.get("recording_id") or posixpath.splitext(values.get("audio") or "")[0]
        return entry

    def _parse_cell(self, kind: str, cell: str) -> Any:
        """Return the value of `cell` in a column of `kind`, or None if it is blank."""
        if target := get_value_target(kind, cell, self.manifest.mapping):
            return None if target == BLANK else target
        cell = parse_code(cell, allow_date=kind == "visit") if kind in CODE_COLUMNS else check_cell(cell)
        allows_blank_marker = kind in CODED or (self.is_wide and kind in ("audio", "transcript_file"))
        if not cell or (allows_blank_marker and is_blank_marker(kind, cell)):
            return None
        value = (CODED.get(kind) or FREE[kind])(cell)
        self.manifest.needs_mapping |= kind == "task" and value not in TASKS.values()
        return value

    def _add_problem(self, entry: ManifestEntry, column: str, message: str) -> None:
        self.manifest.problems.append(entry.build_problem(column, message))
