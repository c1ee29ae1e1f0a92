"""Reading of CSV, TSV, XLSX, XLS, ODS and JSONL tables. Every cell is returned as text."""

import csv
import io
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from modeling.nesting import parse_json
from modeling.normalization import remove_nul
from modeling.text.decoding import build_encoding_error, decode_text
from reviewapp.core.tables.cells import AnnotatedCell, check_cell, parse_code
from reviewapp.core.tables.workbook import Worksheet, read_sheets
from reviewapp.core.tables.workbook_process import CellKind, format_cell
from reviewapp.core.tables.writers import unescape_formula

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES, *JSON_LINES_SUFFIXES)
MAX_BYTES = 200 * 2**20
MAX_ROWS = 100_000
MAX_COLUMNS = 16_384  # Excel's limit.
MAX_HEADER_ROW = 30  # Titles and notes can precede the header.
MAX_GRID_ROWS = MAX_ROWS + MAX_HEADER_ROW + 1
MARKDOWN_FENCE = "```"  # Ends a table that was copied from a chat assistant.
# The columns of `read_strict_table` that hold identifiers, and those in which #N/A is a missing value.
CODE_COLUMNS = {"id", "item", "rater", "participant_id", "recording_id", "visit", "task", "method", "corpus"}
NULLABLE_COLUMNS = {"score", "predicted", "p_hc", "p_mci", "p_ad"}

# Maps a heading to a column name, or to None if it is unknown.
ColumnResolver = Callable[[str], str | None]
Grid = list[list[str]]

csv.field_size_limit(MAX_BYTES)
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Row:
    number: int  # One-based, as a spreadsheet displays it.
    cells: dict[str, str]  # Pass each to `check_cell` or `parse_code` before using it.
    overflows: bool = False  # The row has a value in a column with no heading.


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    columns: list[str]
    ignored: list[str]  # The unknown headings.
    notices: list[str] = field(default_factory=list)


def normalize_heading(text: str) -> str:
    """Remove the case, character width, whitespace and punctuation of a heading or a keyword."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def read_table(path: Path, resolve_column: ColumnResolver, *, encoding: str | None = None) -> Table:
    """Return the columns that `resolve_column` knows, by resolved name. It must know at least two."""
    return _TableReader(path, resolve_column, encoding, is_raw=False).read_table()


def read_raw_table(path: Path, resolve_column: ColumnResolver, *, encoding: str | None = None) -> Table:
    """Return every column by its own heading. `resolve_column` only helps to locate the header row."""
    return _TableReader(path, resolve_column, encoding, is_raw=True).read_table()


def read_strict_table(
    path: Path,
    *,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
) -> Table:
    """Read a table with fixed columns, and raise on its first invalid row or cell.

    `aliases` maps further normalised headings to column names.
    """
    names = {alias: name for alias, name in (aliases or {}).items() if name in (*required, *optional)}
    names |= {normalize_heading(name): name for name in (*required, *optional)}
    table = read_table(path, lambda heading: names.get(normalize_heading(heading)))
    if missing := [name for name in required if name not in table.columns]:
        raise InvalidInputError(_("These columns are missing: %(names)s.") % {"names": ", ".join(missing)})
    for row in table.rows:
        if row.overflows:
            raise InvalidInputError(_("Row %(row)d has a value under no heading.") % {"row": row.number})
        try:
            for column, cell in row.cells.items():
                if column in CODE_COLUMNS:
                    row.cells[column] = parse_code(cell, allow_date=column == "visit")
                elif cell != "#N/A" or column not in NULLABLE_COLUMNS:
                    row.cells[column] = unicodedata.normalize("NFC", check_cell(cell))
        except InvalidInputError as error:
            raise InvalidInputError(
                _("Row %(row)d: %(reason)s") % {"row": row.number, "reason": f"{column}: {error}"}
            ) from None
    for notice in table.notices:
        logger.warning(notice)
    return table


@dataclass(frozen=True)
class _TableReader:
    path: Path
    resolve_column: ColumnResolver
    encoding: str | None
    is_raw: bool

    def read_table(self) -> Table:
        path = self.path
        if not path.is_file():
            raise InvalidInputError(_("There is no file named %(name)s.") % {"name": path})
        if path.stat().st_size > MAX_BYTES:
            raise InvalidInputError(_("%(name)s is larger than 200 MB.") % {"name": path.name})
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            table = self._read_workbook()
        else:
            try:
                text = decode_text(path.read_bytes(), self.encoding)
            except UnicodeError:
                raise build_encoding_error(path.name, self.encoding) from None
            is_json_lines = path.suffix.lower() in JSON_LINES_SUFFIXES
            table = self._parse_json_lines(text) if is_json_lines else self._parse_delimited_text(text)
        if not table.rows:
            raise InvalidInputError(_("%(name)s has no rows of data.") % {"name": path.name})
        return table

    def _read_workbook(self) -> Table:
        sheets = [sheet for sheet in read_sheets(self.path, MAX_GRID_ROWS) if any(map(any, sheet.grid))]
        candidates = [sheet for sheet in sheets if self._count_known_headings(sheet.grid)]
        if sheets and not candidates:
            headers = [_guess_header(sheet.grid) for sheet in sheets]
            widest = max(headers, key=_count_text_cells)
            candidates = [sheet for sheet, header in zip(sheets, headers, strict=True) if header == widest]
        if len(candidates) > 1:
            raise InvalidInputError(
                _("Several sheets hold data (%(names)s). Put all rows on one sheet.")
                % {"names": ", ".join(sheet.name for sheet in candidates)}
            )
        selected = candidates[0] if candidates else Worksheet("", [], [])
        table = self._build_table(selected.grid)
        if unread_names := [sheet.name for sheet in sheets if sheet is not selected]:
            table.notices.append(_("Sheets not read: %(names)s.") % {"names": ", ".join(unread_names)})
        if hidden := sorted({row.number for row in table.rows}.intersection(selected.hidden_row_numbers)):
            table.notices.append(
                _(
                    "Hidden rows are read like the others: %(rows)s (%(count)d in all). "
                    "Delete any to exclude it."
                )
                % {"rows": ", ".join(map(str, hidden[:20])), "count": len(hidden)}
            )
        return table

    def _parse_delimited_text(self, text: str) -> Table:
        def rank_delimiter(delimiter: str) -> tuple[int, int, int]:
            """Prefer the most known headings, then the most rows of equal width, then the widest rows."""
            rows = csv.reader(io.StringIO(text[:65536], newline=""), delimiter=delimiter)
            grid = list(islice(rows, 2 * MAX_HEADER_ROW))
            row_counts = Counter(len(cells) for cells in grid if len(cells) > 1)
            shapes = ((row_count, width) for width, row_count in row_counts.items())
            return self._count_known_headings(grid), *max(shapes, default=(0, 0))

        grid = list(islice(_split_rows(text, max(",\t;|，", key=rank_delimiter)), MAX_GRID_ROWS))
        table = self._build_table(grid)
        if re.search(r"0(?<=\d{16})", text):
            _mark_rounded_columns(table)
        return table

    def _count_known_headings(self, grid: Grid) -> int:
        """Return the highest count in a row that can be the header, or 0 if that is less than two."""
        counts = (len(set(map(self.resolve_column, cells)) - {None}) for cells in grid[:MAX_HEADER_ROW])
        return max((count for count in counts if count > 1), default=0)

    def _build_table(self, grid: Grid) -> Table:
        _check_row_count(len(grid) - MAX_HEADER_ROW)
        header = max(grid[:MAX_HEADER_ROW], key=lambda cells: self._count_known_headings([cells]), default=[])
        if not self._count_known_headings([header]):
            header = _guess_header(grid) if self.is_raw else []
        if not header:
            raise InvalidInputError(
                _("No row of column names was found. The documentation lists the names to use.")
            )
        columns, start = self._name_columns(header), grid.index(header) + 1
        # A first column with no heading is a row index.
        unheaded_indices = [index for index, heading in enumerate(header) if index and not heading.strip()]
        rows = []
        for number, cells in enumerate(grid[start:], start + 1):
            if cells != header and "".join(cells).strip() not in ("", MARKDOWN_FENCE):
                values = {
                    column: _clean_cell(cell) for column, cell in zip(columns, cells, strict=False) if column
                }
                unheaded = cells[len(header) :] + [
                    cells[index] for index in unheaded_indices if index < len(cells)
                ]
                rows.append(Row(number, values, overflows=bool("".join(unheaded).strip())))
        unknown = (heading.strip() for heading, column in zip(header, columns, strict=True) if not column)
        return Table(rows, list(filter(None, columns)), list(filter(None, unknown)))

    def _parse_json_lines(self, text: str) -> Table:
        rows: list[Row] = []
        columns_by_key: dict[str, str | None] = {}
        for number, line in enumerate(io.StringIO(text, newline=None), 1):
            if not line.strip():
                continue
            try:
                record = parse_json(line)
                columns = self._name_columns(list(map(_clean_cell, record.keys())))
                cells = {
                    column: _clean_cell(format_cell(value))
                    for column, value in zip(columns, record.values(), strict=True)
                    if column
                }
                # JSON can contain a lone surrogate, which cannot be stored.
                "".join([*record, *cells.values()]).encode()
            except ValueError, AttributeError:
                raise InvalidInputError(
                    _("Line %(row)d is not a JSON object of texts and numbers.") % {"row": number}
                ) from None
            columns_by_key.update(zip(record, columns, strict=True))
            rows.append(Row(number, cells))
            _check_row_count(len(rows))
        known = list(dict.fromkeys(filter(None, columns_by_key.values())))
        return Table(rows, known, [key for key, column in columns_by_key.items() if not column])

    def _name_columns(self, header: list[str]) -> list[str | None]:
        """Return a unique name for each column, or None for one that is not read."""
        columns: list[str | None] = []
        counts = Counter[str]()
        for heading in header:
            column = name = (
                " ".join(_clean_cell(heading).split()) if self.is_raw else self.resolve_column(heading)
            )
            while name and column and column.casefold() in counts:
                if not self.is_raw:
                    raise InvalidInputError(_("The column %(name)s appears twice.") % {"name": name})
                counts[name.casefold()] += 1
                column = f"{name} ({counts[name.casefold()]})"
            counts[(column or "").casefold()] += 1
            columns.append(column or None)
        return columns


def _split_rows(text: str, delimiter: str) -> Iterator[list[str]]:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    row_number = 0
    try:
        for row_number, cells in enumerate(rows, 1):
            if len(cells) > MAX_COLUMNS:
                raise InvalidInputError(_("Row %(row)d has more than 16,384 columns.") % {"row": row_number})
            yield [unescape_formula(cell) for cell in cells]
    except csv.Error:
        raise InvalidInputError(
            _("Row %(row)d has a quotation mark that is not closed, or text after a closing one.")
            % {"row": row_number + 1}
        ) from None


def _guess_header(grid: Grid) -> list[str]:
    """Return the first row with nearly the most text cells, or []. A title has fewer, and data follows."""
    rows = grid[:MAX_HEADER_ROW]
    min_count = max(2, 0.8 * max(map(_count_text_cells, rows), default=0))
    return next((cells for cells in rows if _count_text_cells(cells) >= min_count), [])


def _count_text_cells(cells: list[str]) -> int:
    texts = [cell for cell in cells if re.search(r"[^\W\d_]", cell)]
    return len(texts) if len(set(texts)) > 1 else 0  # Unmerging a title can repeat it in every column.


def _mark_rounded_columns(table: Table) -> None:
    """Mark numbers that Excel rounded before it wrote a CSV: in their column, all digits past 15 are 0.

    One such number can be genuine, so a column needs at least three of those digits in total.
    """
    for column in table.columns:
        rows = [row for row in table.rows if len(cell := row.cells.get(column, "")) > 15 and cell.isdecimal()]
        if re.fullmatch("0{3,}", "".join(row.cells[column][15:] for row in rows)):
            for row in rows:
                row.cells[column] = AnnotatedCell(row.cells[column], CellKind.ROUNDED)


def _clean_cell(cell: str) -> str:
    if isinstance(cell, AnnotatedCell):
        return cell
    return remove_nul(cell.replace("\r\n", "\n").replace("\r", "\n")).strip().strip("\u200b\ufeff")


def _check_row_count(row_count: int) -> None:
    if row_count > MAX_ROWS:
        raise InvalidInputError(_("The table has more than 100,000 rows. Split it into several files."))
