"""Table writers. CSV escapes formulas; XLSX and JSONL keep text unchanged."""

import csv
import io
import json
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django.conf import settings
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError

Cell = str | int | float | bool | None
Rows = Iterable[Sequence[Cell]]

# Text that a spreadsheet would evaluate. Leading apostrophes match too, so that escaping is reversible.
FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]")
ROWS_PER_CHUNK = 200


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def _escape_cell(cell: Cell) -> Cell:
    if isinstance(cell, str):
        return f"'{cell}" if FORMULA.match(cell) else cell
    return int(cell) if isinstance(cell, bool) else cell


def _escape_column(cells: Sequence[Cell]) -> Iterable[Cell]:
    """Apply _escape_cell to `cells`, with fast paths for boolean columns and columns that need no change."""
    cell_types = set(map(type, cells))
    if cell_types <= {bool, type(None)}:
        return map({True: 1, False: 0, None: None}.__getitem__, cells)  # type: ignore[arg-type]
    texts = (cell for cell in set(cells) if isinstance(cell, str))
    return map(_escape_cell, cells) if bool in cell_types or any(map(FORMULA.match, texts)) else cells


def write_csv(columns: Sequence[str], rows: Rows) -> Iterator[bytes]:
    # Without the byte-order mark, Chinese Excel reads the file as GBK.
    yield "\ufeff".encode()
    remaining = iter(rows)
    chunk: Sequence[Sequence[Cell]] = [columns]
    while chunk:
        text = io.StringIO()
        csv.writer(text).writerows(zip(*map(_escape_column, zip(*chunk, strict=True)), strict=True))
        yield text.getvalue().encode()
        chunk = list(islice(remaining, ROWS_PER_CHUNK))


def write_jsonl(columns: Sequence[str], rows: Rows) -> Iterator[bytes]:
    for row in rows:
        yield (json.dumps(dict(zip(columns, row, strict=True)), ensure_ascii=False) + "\n").encode()


def _write_text_cell(sheet: Any, row: int, column: int, text: str, cell_format: Any = None) -> int:
    """Write `text` literally. By default, `write` converts some strings to formulas and hyperlinks."""
    if text.startswith("<r>") and text.endswith("</r>"):  # write_string would copy this as raw XML.
        return sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    return sheet.write_string(row, column, text, cell_format)


def write_xlsx(columns: Sequence[str], rows: Rows) -> Iterator[bytes]:
    import xlsxwriter

    with tempfile.TemporaryFile(dir=settings.UPLOADS_DIR) as file:
        with xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": settings.UPLOADS_DIR}) as workbook:
            sheet = workbook.add_worksheet()
            sheet.add_write_handler(str, _write_text_cell)
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, len(columns) - 1, 16)
            sheet.write_row(0, 0, columns, workbook.add_format({"bold": True}))
            for row_index, row in enumerate(rows, 1):
                # XlsxWriter truncates or drops what exceeds a limit, and only returns an error code.
                if sheet.write_row(row_index, 0, row):
                    message = _(
                        "Row %(row)d exceeds Excel's limit of 32,767 characters in a cell "
                        "or 1,048,576 rows. Export CSV instead."
                    )
                    raise InvalidInputError(message % {"row": row_index + 1})
        file.seek(0)
        yield from iter(lambda: file.read(2**16), b"")


@dataclass(frozen=True)
class TableFormat:
    write: Callable[[Sequence[str], Rows], Iterator[bytes]]
    content_type: str


FORMATS = {
    "csv": TableFormat(write_csv, "text/csv; charset=utf-8"),
    "xlsx": TableFormat(write_xlsx, "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    "jsonl": TableFormat(write_jsonl, "application/jsonl; charset=utf-8"),
}
