"""The inputs in ../shared/data/faults, through the import command."""

import pytest

from reviewapp.models import Participant
from tests.shared import DATA, needs_shared_data

pytestmark = [needs_shared_data, pytest.mark.slow]


@pytest.fixture
def import_file(run_command, settings):
    settings.LANGUAGE_CODE = "en"
    return lambda name, *options: run_command(
        "import_corpus", DATA / "faults" / name, "--name", "c", *options
    )


@pytest.mark.parametrize(("name", "count"), [("gbk_headings.csv", 40), ("gbk_folder.zip", 2)])
def test_gbk_input(import_file, name, count):
    result = import_file(name, "--dry-run")
    assert (result["problems"], result["recordings"]) == ([], count)


def test_gbk_codes(import_file):
    assert import_file("gbk_codes.csv")["problems"] == []
    assert set(Participant.objects.values_list("code", flat=True)) == {
        f"门诊{index:03}" for index in range(12)
    }


def test_padded_code_is_one_participant(import_file):
    assert import_file("padded_ids.xlsx")["problems"] == []
    assert [problem["column"] for problem in import_file("padded_ids_later.csv")["problems"]] == ["split"]
    assert Participant.objects.get().code == "007"


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("qualified_labels.csv", [2, 3], "negated, unconfirmed"),
        ("scientific_ids.csv", [2, 3], "rounded"),
        ("long_ids.xlsx", [2, 3], "rounded"),
        ("date_ids.xlsx", [2], "to the date"),
        ("error_cells.xlsx", [2, 2], "error value"),
        ("uncached_formula.xlsx", [2], "no stored value"),
    ],
)
def test_error_by_row(import_file, name, rows, message):
    problems = import_file(name)["problems"]
    assert [problem["row"] for problem in problems if message in problem["message"]] == rows


def test_hidden_row_notice(import_file):
    assert any("Hidden rows" in note for note in import_file("hidden_rows.xlsx", "--dry-run")["notes"])
