"""Validation and parsing of table cells. Each function raises InvalidInputError for an invalid cell."""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, UserFacingError
from reviewapp.core.tables.workbook_process import CellKind

# The spellings of a missing value that people, R, pandas and Excel use.
MISSING_VALUES = {"", "-", "—", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"}
# The next two are how Excel writes a code to CSV after converting it to a number or a date.
SCIENTIFIC_NOTATION = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
EXCEL_DATE = re.compile(
    rf"\d\d?-{MONTH}(-\d\d)?|{MONTH}-\d\d|(\d{{4}}年)?\d\d?月\d\d?日|\d{{4}}年\d\d?月"
    r"|(19|20)\d\d/\d\d?/\d\d?|\d\d?/\d\d?/(19|20)\d\d"
)
ERROR_VALUE = re.compile(
    r"#(N/A|NAME\?|GETTING_DATA|(DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC|BLOCKED|UNKNOWN|FIELD|CONNECT|BUSY|PYTHON)!)"
)


class AnnotatedCell(str):
    """A cell's stored value, with what the spreadsheet application did to it."""

    kind: CellKind
    displayed_text: str

    def __new__(cls, text: str, kind: CellKind, displayed_text: str = "") -> AnnotatedCell:
        cell = super().__new__(cls, text)
        cell.kind, cell.displayed_text = kind, displayed_text
        return cell

    def __getnewargs__(self) -> tuple:
        return str(self), self.kind


def check_cell(cell: str) -> str:
    """Return `cell`, unless it is an error value or a formula with no stored value."""
    kind = cell.kind if isinstance(cell, AnnotatedCell) else None
    if kind == CellKind.UNCACHED:
        raise InvalidInputError(
            _("The formula has no stored value. Open the workbook in Excel or WPS, and save it again.")
        )
    if kind == CellKind.ERROR or ERROR_VALUE.fullmatch(cell):
        raise InvalidInputError(
            _("%(text)s is a formula's error value. Correct the formula, or clear the cell.") % {"text": cell}
        )
    return cell


def parse_code(cell: str, *, allow_date: bool = False) -> str:
    """Return an identifier as Excel displays it, unless Excel has rounded it or converted it to a date."""
    kind = cell.kind if isinstance(cell, AnnotatedCell) else None
    check_cell(cell)
    if kind == CellKind.ROUNDED or SCIENTIFIC_NOTATION.fullmatch(cell):
        message = _("Excel has rounded the code to %(text)s. Format the column as text, and enter it again.")
    elif not allow_date and (kind == CellKind.DATE or EXCEL_DATE.fullmatch(cell)):
        message = _(
            "Excel has converted the code to the date %(text)s. "
            "Format the column as text, and enter it again."
        )
    else:
        return (isinstance(cell, AnnotatedCell) and cell.displayed_text) or str(cell)
    raise InvalidInputError(message % {"text": cell[:50]})


@contextmanager
def prefix_errors_with_row(row_number: int) -> Iterator[None]:
    try:
        yield
    except UserFacingError as error:
        raise InvalidInputError(_("Row %(row)d: %(reason)s") % {"row": row_number, "reason": error}) from None


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING_VALUES


def get_required_cell(cells: Mapping[str, str], column: str) -> str:
    if not cells.get(column):
        raise InvalidInputError(_("The column %(name)s is empty.") % {"name": column})
    # Chinese input methods produce full-width letters, which must not create a second code.
    return unicodedata.normalize("NFKC", cells[column])


def parse_number(cell: str) -> float:
    """Parse a probability or a score. A comma is a decimal separator."""
    text = unicodedata.normalize("NFKC", cell).replace(",", ".").replace("−", "-")
    try:
        value = float(text[:-1] + "e-2" if text.endswith("%") else text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InvalidInputError(_("“%(text)s” is not a number.") % {"text": cell[:50]})
    return value


def parse_integer(cell: str) -> int:
    if re.fullmatch(r"[1-9]\d{0,2}[.,]000", cell):
        raise InvalidInputError(
            _("The separator in “%(text)s” is ambiguous. Write the whole number with digits only.")
            % {"text": cell}
        )
    if not (value := parse_number(cell)).is_integer():
        raise InvalidInputError(_("“%(text)s” is not a whole number.") % {"text": cell[:50]})
    return int(value)
