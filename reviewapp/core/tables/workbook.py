"""Reading of a workbook in a subprocess that has a memory limit and a timeout.

A small file can describe gigabytes of cells, and python-calamine aborts when it cannot allocate them.
"""

import json
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from reviewapp.core.tables import workbook_process
from reviewapp.core.tables.cells import AnnotatedCell

TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Worksheet:
    name: str
    grid: list[list[str]]
    hidden_row_numbers: list[int]


def read_sheets(path: Path, max_rows: int) -> list[Worksheet]:
    """Return the first `max_rows` rows of each sheet."""
    too_large_error = InvalidInputError(
        _("%(name)s holds too many cells or too much text. Copy its rows to a new file, or split it.")
        % {"name": path.name}
    )
    command = [sys.executable, "-P", workbook_process.__file__, str(max_rows)]
    with path.open("rb") as file:
        try:
            process = subprocess.run(command, stdin=file, capture_output=True, timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise too_large_error from None
    if (
        process.returncode in (workbook_process.EXIT_TOO_LARGE, -signal.SIGABRT)
        or b"Cell limit" in process.stderr
    ):
        raise too_large_error
    if process.returncode:
        raise InvalidInputError(
            _("%(name)s cannot be read as a table. Save it again as CSV or XLSX, with no password.")
            % {"name": path.name}
        )
    sheets = []
    for name, grid, annotations, hidden_row_numbers in map(json.loads, process.stdout.splitlines()):
        for row, column, kind, displayed_text in annotations:
            grid[row][column] = AnnotatedCell(grid[row][column].strip(), kind, displayed_text)
        sheets.append(Worksheet(name, grid, hidden_row_numbers))
    return sheets
