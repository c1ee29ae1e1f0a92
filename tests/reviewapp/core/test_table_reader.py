import datetime
import zipfile

import openpyxl
import pytest
import xlsxwriter
import xlwt

from modeling.errors import InvalidInputError
from reviewapp.core.tables.cells import check_cell, parse_code, parse_integer
from reviewapp.core.tables.reader import read_raw_table, read_strict_table

DATE = datetime.date(2026, 3, 12)
# The value, its number format, and the text that Excel displays.
FORMATTED_CODES = [
    (7, "000", "007"),
    (1234, "000", "1234"),
    (7, '"P"000', "P007"),
    (7, r"\P0000;[Red]0", "P0007"),
    (2026007, "0000-000", "2026-007"),
    (12, '"门诊"General', "门诊12"),
    (5, '0"号"', "5号"),
    ("a1", '"X-"@', "X-a1"),
    (7, "0_ ", "7"),
    (202301150000123, "0", "202301150000123"),
    ("202601150000123456", "@", "202601150000123456"),
]


@pytest.fixture(autouse=True)
def english(settings):
    settings.LANGUAGE_CODE = "en"


def read_sheet(path, **options):
    return read_raw_table(path, lambda heading: None, **options)


def read_text(directory, text, encoding="utf-8", **options):
    (directory / "table.csv").write_text(text, encoding)
    return read_sheet(directory / "table.csv", **options)


def write_workbook(path, cells, hidden_row=None):
    """Write the columns id and note, with a row for each (value, number format) in `cells`."""
    rows = [("id", "General"), *cells]
    if path.suffix == ".xls":
        book = xlwt.Workbook()
        sheet = book.add_sheet("data")
        for index, (value, number_format) in enumerate(rows):
            sheet.write(index, 0, value, xlwt.easyxf(num_format_str=number_format))
            sheet.write(index, 1, "note")
            sheet.row(index).hidden = index + 1 == hidden_row
    else:
        book = openpyxl.Workbook()
        for number, (value, number_format) in enumerate(rows, 1):
            book.active.append([value, "note"])
            book.active.cell(number, 1).number_format = number_format
            book.active.row_dimensions[number].hidden = number == hidden_row
    book.save(path)
    return path


@pytest.mark.parametrize("name", ["a.xlsx", "a.xls"])
def test_formatted_codes_and_hidden_row(tmp_path, name):
    table = read_sheet(write_workbook(tmp_path / name, [row[:2] for row in FORMATTED_CODES], hidden_row=3))
    assert [parse_code(row.cells["id"]) for row in table.rows] == [row[2] for row in FORMATTED_CODES]
    assert [check_cell(row.cells["id"]) for row in table.rows] == [str(row[0]) for row in FORMATTED_CODES]
    assert len(table.notices) == 1 and "Hidden rows are read like the others: 3 (" in table.notices[0]


@pytest.mark.parametrize("name", ["a.xlsx", "a.xls"])
def test_converted_codes(tmp_path, name):
    cells = [(2.02601150000123e17, "0"), (100000, "0.00E+00"), (DATE, "yyyy-mm-dd")]
    *numbers, date = (row.cells["id"] for row in read_sheet(write_workbook(tmp_path / name, cells)).rows)
    for cell in numbers:
        with pytest.raises(InvalidInputError, match="rounded"):
            parse_code(cell)
    with pytest.raises(InvalidInputError, match="to the date 2026-03-12"):
        parse_code(date)
    assert check_cell(date) == parse_code(date, allow_date=True) == "2026-03-12"


@pytest.mark.parametrize("cell", ["2.02301E+11", "2,02301E+11", "12-Mar", "3月12日", "2026/3/12", "#REF!"])
def test_converted_codes_in_csv(cell):
    with pytest.raises(InvalidInputError):
        parse_code(cell)


@pytest.mark.parametrize("cell", ["1E5", "3-12", "2026-001", "#12", "March"])
def test_valid_codes(cell):
    assert parse_code(cell) == cell


def test_rounded_column_in_csv(tmp_path):
    text = "a,b\n202601150000123000,202601150000123000\n202601150000124000,202601150000123456\n"
    cells = read_text(tmp_path, text).rows[0].cells
    assert parse_code(cells["b"]) == "202601150000123000"
    with pytest.raises(InvalidInputError, match="rounded"):
        parse_code(cells["a"])


def test_errors_and_formulas(tmp_path):
    error, formula = read_sheet(write_workbook(tmp_path / "a.xlsx", [("#N/A", "0"), ("=1+2", "0")])).rows
    with pytest.raises(InvalidInputError, match="#N/A is a formula's error"):
        check_cell(error.cells["id"])
    with pytest.raises(InvalidInputError, match="no stored value"):
        check_cell(formula.cells["id"])


def test_placeholder_formula_value(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["number", "text", "placeholder"])
        sheet.write_formula(1, 0, "=1+2", value=3)
        sheet.write_formula(1, 1, '="a"', value="a")
        sheet.write_formula(1, 2, "=1+2")
    cells = read_sheet(tmp_path / "a.xlsx").rows[0].cells
    assert (check_cell(cells["number"]), check_cell(cells["text"])) == ("3", "a")
    with pytest.raises(InvalidInputError, match="no stored value"):
        check_cell(cells["placeholder"])


def test_ods(tmp_path):
    def format_cell(text, attributes='office:value-type="string"'):
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {namespaces}><table:table table:name="data"><table:table-row>'
            + format_cell("id")
            + format_cell("moca")
            + '</table:table-row><table:table-row table:visibility="filter">'
            + format_cell("P007", 'office:value-type="float" office:value="7"')
            + format_cell(
                "#REF!", 'table:formula="of:=#REF!" office:value-type="string" office:string-value=""'
            )
            + "</table:table-row></table:table></office:document-content>",
        )
    table = read_sheet(tmp_path / "a.ods")
    assert parse_code(table.rows[0].cells["id"]) == "P007" and "others: 2 (" in table.notices[0]
    with pytest.raises(InvalidInputError, match="error value"):
        check_cell(table.rows[0].cells["moca"])


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_unknown_headings_under_title(tmp_path, delimiter):
    text = "登记表|||\n科室：神内||日期：三月|\n\n门诊号|诊断|备注|备注\n甲1|正常|无|复诊\n甲2|痴呆||\n"
    table = read_text(tmp_path, text.replace("|", delimiter), "gbk")
    assert table.columns == ["门诊号", "诊断", "备注", "备注 (2)"]
    assert [(row.number, row.cells["诊断"]) for row in table.rows] == [(5, "正常"), (6, "痴呆")]


def test_encoding_option(tmp_path):
    (tmp_path / "a.csv").write_text("id,name\n1,José\n", "cp1252")
    with pytest.raises(InvalidInputError, match="--encoding"):
        read_sheet(tmp_path / "a.csv")
    assert read_sheet(tmp_path / "a.csv", encoding="cp1252").rows[0].cells["name"] == "José"


def test_strict_table_checks_cells(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", [(7, "000")])
    assert read_strict_table(path, required=("id", "note")).rows[0].cells["id"] == "007"
    (tmp_path / "a.csv").write_text("score,candidate\n#N/A,text\n1,#NAME?\n")
    with pytest.raises(InvalidInputError, match="Row 3: candidate: #NAME"):
        read_strict_table(tmp_path / "a.csv", required=("score", "candidate"))


@pytest.mark.parametrize("cell", ["1,000", "1.000"])
def test_ambiguous_integer(cell):
    with pytest.raises(InvalidInputError, match="ambiguous"):
        parse_integer(cell)


def test_markdown_fence_and_nfd(tmp_path):
    (tmp_path / "a.csv").write_text("```csv\nid,candidate\n1,cafe\u0301\n```\n", "utf-8")
    rows = read_strict_table(tmp_path / "a.csv", required=("id", "candidate")).rows
    assert [row.cells for row in rows] == [{"id": "1", "candidate": "caf\u00e9"}]
