"""The subprocess of `workbook.read_sheets`: reads a workbook from stdin, and prints a JSON line per sheet.

python-calamine reads the values. It omits number formats, formulas with no stored value and hidden rows,
so a scanner for each file format adds them. The script imports nothing from the project, to start quickly.
"""

import datetime
import io
import json
import re
import sys
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache, partial
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

MAX_MEMORY_BYTES = 2 * 2**30
MAX_CHARACTERS = 200 * 2**20
EXIT_TOO_LARGE = 3
# Excel keeps 15 significant digits.
MIN_ROUNDED_NUMBER = 1e15
XLS_SIGNATURE = bytes.fromhex("d0cf11e0")
BUILTIN_SCIENTIFIC_FORMATS = {"11": "0.00E+00", "48": "##0.0E+0"}
# The tokens of a number format: invisible ones (colour, locale, padding), literals, and symbols.
FORMAT_TOKEN = re.compile(r'\[[^\]]*\]|[_*].|"([^"]*)"|[\\!](.)|(General|E\+|.)', re.IGNORECASE)
DIGIT_PLACEHOLDERS = ("0", "#", "?", "general")
# A hidden row, or a formula that is not followed by a value.
XLSX_SCAN_PATTERNS = (rb"hidden=.[1t]", rb"f>(?<=[/:]f>)(?!<v>[^<])", rb"<f [^>]*/>(?!<v>[^<])")


class CellKind(StrEnum):
    FORMATTED = "formatted"  # Its number format pads it or adds text.
    ROUNDED = "rounded"
    DATE = "date"
    ERROR = "error"
    UNCACHED = "uncached"  # A formula with no stored value.


@dataclass
class SheetScan:
    """What python-calamine omits from one sheet. Cells are keyed by zero-based (row, column)."""

    hidden_rows: list[int] = field(default_factory=list)
    number_formats: dict[tuple[int, int], str] = field(default_factory=dict)
    faults: dict[tuple[int, int], CellKind] = field(default_factory=dict)


def format_cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


@cache
def _parse_number_format(number_format: str) -> list[tuple[str, str]]:
    """Return the first section as (literal, symbol) tokens, or [] if it cannot change an identifier."""
    tokens = []
    for quoted, escaped, symbol in FORMAT_TOKEN.findall(number_format):
        if symbol == ";":
            break
        is_symbol = symbol.lower() in (*DIGIT_PLACEHOLDERS, *"@.,%ymdhs", "e+")
        tokens.append(("", symbol.lower()) if is_symbol else (quoted + escaped + symbol, ""))
    symbols = [symbol for _literal, symbol in tokens if symbol]
    changes_text = symbols.count("0") > 1 or any(literal.strip() for literal, _symbol in tokens)
    is_code_format = changes_text and bool(symbols) and set(symbols) <= {*DIGIT_PLACEHOLDERS, "@"}
    return tokens if is_code_format or "e+" in symbols else []


def _apply_number_format(value: object, number_format: str) -> tuple[CellKind, str] | None:
    """Return the kind and displayed text of a cell, or None if `number_format` does not apply to `value`."""
    tokens = _parse_number_format(number_format)
    if ("", "@") in tokens:
        text = "".join(literal or (symbol and format_cell(value)) for literal, symbol in tokens)
        return (CellKind.FORMATTED, text.strip()) if value != "" else None
    if type(value) not in (int, float) or not (digits := format_cell(value)).isdigit():
        return None
    if ("", "e+") in tokens:
        return CellKind.ROUNDED, ""
    # Placeholders are filled from the right, and the first one takes all remaining digits.
    first_index, text = next(index for index, token in enumerate(tokens) if token[1]), ""
    for index, (literal, symbol) in reversed(list(enumerate(tokens))):
        if symbol:
            digits, literal = ("", digits) if index == first_index else (digits[:-1], digits[-1:])
        text = (literal or ("0" if symbol == "0" else "")) + text
    return CellKind.FORMATTED, text.strip()


def _get_attribute(element: ElementTree.Element, name: str, default: str = "") -> str:
    """Return the attribute `name` in any namespace."""
    return next((value for key, value in element.items() if key.rpartition("}")[2] == name), default)


def _scan_xlsx(archive: zipfile.ZipFile, sheet_name: str) -> SheetScan:
    part_names = {name.lower().replace("\\", "/"): name for name in archive.namelist()}

    def parse_part(name: str) -> ElementTree.Element:
        return ElementTree.fromstring(archive.read(part_names[name]) if name in part_names else "<none/>")

    workbook, styles = parse_part("xl/workbook.xml"), parse_part("xl/styles.xml")
    sheet = next(sheet for sheet in workbook.iterfind("{*}sheets/*") if sheet.get("name") == sheet_name)
    targets = {link.get("Id"): link.get("Target", "") for link in parse_part("xl/_rels/workbook.xml.rels")}
    target = targets[_get_attribute(sheet, "id")].lower().removeprefix("/").removeprefix("xl/")
    formats_by_id = BUILTIN_SCIENTIFIC_FORMATS | {
        node.get("numFmtId", ""): node.get("formatCode", "") for node in styles.iterfind("{*}numFmts/*")
    }
    formats_by_style = {
        str(index): number_format
        for index, style in enumerate(styles.iterfind("{*}cellXfs/*"))
        if _parse_number_format(number_format := formats_by_id.get(style.get("numFmtId", ""), ""))
    }
    # Libraries that cannot calculate, such as XlsxWriter, store 0 and request a calculation on load.
    is_zero_uncached = any(
        node.get("fullCalcOnLoad") in ("1", "true") for node in workbook.iterfind("{*}calcPr")
    )
    patterns = [*XLSX_SCAN_PATTERNS]
    if formats_by_style:
        patterns.append(rb"s=.(?:%b)[\"']" % "|".join(formats_by_style).encode())
    if is_zero_uncached:
        patterns.append(rb"</f><v>0<")
    # Parsing the XML doubles the reading time, and most sheets do not need it.
    with archive.open(part_names[f"xl/{target}"]) as file:
        chunk = b""
        while not any(re.search(pattern, chunk) for pattern in patterns):
            if not (data := file.read(2**22)):
                return SheetScan()
            chunk = chunk[-1000:] + data
        file.seek(0)
        return _parse_xlsx_sheet(file, formats_by_style, is_zero_uncached)


def _parse_xlsx_sheet(file: Any, formats_by_style: dict[str, str], is_zero_uncached: bool) -> SheetScan:
    scan, parser = SheetScan(), expat.ParserCreate()
    row = column = -1
    cell_type, has_formula = "", False

    def handle_start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, cell_type, has_formula
        tag = tag.rpartition(":")[2]
        if tag == "c":
            letters = attributes.get("r", "").rstrip("0123456789")
            column = _parse_column_letters(letters) if letters else column + 1
            cell_type, has_formula = attributes.get("t", ""), False
            parser.CharacterDataHandler = None
            if number_format := formats_by_style.get(attributes.get("s", "0")):
                scan.number_formats[row, column] = number_format
        elif tag == "row":
            row, column = int(attributes.get("r", row + 2)) - 1, -1
            if attributes.get("hidden") in ("1", "true"):
                scan.hidden_rows.append(row)
        elif tag == "f":
            has_formula, scan.faults[row, column] = True, CellKind.UNCACHED
        elif has_formula and tag in ("v", "is"):
            has_formula = False
            if cell_type in ("str", "inlineStr"):  # An empty string is a valid result.
                del scan.faults[row, column]
            else:
                parser.CharacterDataHandler = handle_formula_value

    def handle_formula_value(text: str) -> None:
        if text.strip() and not (is_zero_uncached and text == "0" and cell_type != "b"):
            scan.faults.pop((row, column), None)

    parser.StartElementHandler, parser.buffer_text = handle_start, True
    parser.ParseFile(file)
    return scan


@cache
def _parse_column_letters(letters: str) -> int:
    return sum(26**power * (ord(letter) - 64) for power, letter in enumerate(letters.upper()[::-1])) - 1


def _scan_xls(book: Any, sheet_name: str) -> SheetScan:
    """Scan a sheet of an xlrd workbook. An XLS formula always has a stored value."""
    if sheet_name not in book.sheet_names():  # A chart or a macro.
        return SheetScan()
    sheet = book.sheet_by_name(sheet_name)
    formats = [book.format_map[style.format_key].format_str or "" for style in book.xf_list]
    return SheetScan(
        hidden_rows=sorted(row for row, info in sheet.rowinfo_map.items() if info.hidden),
        number_formats={
            (row, column): number_format
            for row in range(sheet.nrows)
            for column in range(sheet.row_len(row))
            if _parse_number_format(number_format := formats[sheet.cell_xf_index(row, column)])
        },
    )


def _scan_ods(archive: zipfile.ZipFile, sheet_name: str) -> SheetScan:
    """Scan an OpenDocument sheet, which stores each cell's displayed text."""
    scan, row, is_selected = SheetScan(), 0, False
    for event, element in ElementTree.iterparse(archive.open("content.xml"), ("start", "end")):
        if event == "start" and element.tag.endswith("}table"):
            is_selected = _get_attribute(element, "name") == sheet_name
        elif event == "end" and element.tag.endswith("}table-row"):
            if is_selected:
                rows = range(row, row + int(_get_attribute(element, "number-rows-repeated", "1")))
                _scan_ods_row(element, rows, scan)
                row = rows.stop
            element.clear()
    return scan


def _scan_ods_row(element: ElementTree.Element, rows: range, scan: SheetScan) -> None:
    if _get_attribute(element, "visibility") in ("collapse", "filter"):
        scan.hidden_rows += rows
    columns = range(0)
    for cell in element:
        repeat_count = int(_get_attribute(cell, "number-columns-repeated", "1"))
        columns = range(columns.stop, columns.stop + repeat_count)
        text = "".join(text for paragraph in cell.iterfind("{*}p") for text in paragraph.itertext())
        value, positions = (
            _get_attribute(cell, "value"),
            ((row, column) for row in rows for column in columns),
        )
        if _get_attribute(cell, "formula") and (text.startswith(("#", "Err:")) or not len(cell)):
            scan.faults |= dict.fromkeys(positions, CellKind.ERROR if text else CellKind.UNCACHED)
        elif value.isdigit() and text != value and not re.search(r"[.,%]", text):
            scan.number_formats |= dict.fromkeys(
                positions, re.sub(r"(\D)", r"\\\1", re.sub(r"\d", "0", text))
            )


def _open_scanner(data: bytes) -> tuple[Callable[[str], SheetScan], bool]:
    """Return the scanner for the format of `data`, and whether python-calamine reads its merged cells."""
    if data.startswith(XLS_SIGNATURE):
        import xlrd

        book = xlrd.open_workbook(
            file_contents=data,
            logfile=sys.stderr,
            formatting_info=True,
            ragged_rows=True,
            ignore_workbook_corruption=True,
        )
        return partial(_scan_xls, book), True
    archive = zipfile.ZipFile(io.BytesIO(data))
    is_ods = "content.xml" in archive.namelist()
    return partial(_scan_ods if is_ods else _scan_xlsx, archive), not is_ods


def _convert_cells(grid: list[list[Any]], scan: SheetScan) -> dict[tuple[int, int], tuple[CellKind, str]]:
    """Convert the values in `grid` to text in place. Return the kind and displayed text of special cells."""
    from python_calamine import CellError

    annotations = {
        (row, column): annotation
        for (row, column), number_format in scan.number_formats.items()
        if row < len(grid)
        and column < len(grid[row])
        and (annotation := _apply_number_format(grid[row][column], number_format))
    }
    for row, cells in enumerate(grid):
        for column, value in enumerate(cells):
            if type(value) is str:
                continue
            if isinstance(value, int | float):
                if abs(value) >= MIN_ROUNDED_NUMBER:
                    annotations[row, column] = CellKind.ROUNDED, ""
            elif isinstance(value, CellError):
                annotations[row, column], value = (CellKind.ERROR, ""), value.value
            elif isinstance(value, datetime.date | datetime.time | datetime.timedelta):
                annotations[row, column] = CellKind.DATE, ""
            cells[column] = format_cell(value)
    for (row, column), kind in scan.faults.items():
        # python-calamine omits trailing rows and columns that have no value.
        grid += ([] for _row in range(row + 1 - len(grid)))
        grid[row] += [""] * (column + 1 - len(grid[row]))
        grid[row][column], annotations[row, column] = (
            "#VALUE!" if kind == CellKind.ERROR else "=…",
            (kind, ""),
        )
    return annotations


def _print_sheets(max_rows: int) -> None:
    from python_calamine import CalamineWorkbook

    data, character_count = sys.stdin.buffer.read(), 0
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    scan_sheet, has_merged_cells = _open_scanner(data)
    for name in book.sheet_names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=has_merged_cells)
        grid: list[list[Any]] = sheet.to_python(skip_empty_area=False, nrows=max_rows, preserve_errors=True)
        scan = scan_sheet(name)
        annotations = _convert_cells(grid, scan)
        # A cell that is merged across rows applies to each of them.
        for (top, column), (bottom, _right) in sheet.merged_cell_ranges if has_merged_cells else ():
            for row in range(top + 1, min(bottom + 1, len(grid))):
                grid[row][column : column + 1] = grid[top][column : column + 1]
                if (top, column) in annotations and column < len(grid[row]):
                    annotations[row, column] = annotations[top, column]
        character_count += sum(len(cells) + sum(map(len, cells)) for cells in grid)
        if character_count > MAX_CHARACTERS:
            raise MemoryError
        record = [
            name,
            grid,
            [position + annotation for position, annotation in annotations.items()],
            [row + 1 for row in scan.hidden_rows if row < len(grid)],
        ]
        sys.stdout.buffer.write(json.dumps(record, ensure_ascii=False).encode() + b"\n")


if __name__ == "__main__":
    with suppress(ImportError, ValueError):  # Windows has no such limit, or a lower one is already set.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would contain the table.
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    try:
        _print_sheets(int(sys.argv[1]))
    except MemoryError:
        sys.exit(EXIT_TOO_LARGE)
