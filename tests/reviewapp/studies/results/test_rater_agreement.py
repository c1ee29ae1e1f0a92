import io

import pytest
from django.core.management import call_command

from tests.shared import DATA, needs_shared_data

ROWS = ["a,li,5", "a,wang,5", "b,li,4", "b,wang,5"]


@pytest.fixture
def measure(run_command, tmp_path):
    def measure_rows(rows, *options, header="item,rater,score"):
        (tmp_path / "r.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
        return run_command("rater_agreement", tmp_path / "r.csv", *options)

    return measure_rows


@pytest.mark.slow
@needs_shared_data
def test_alpha_matches_krippendorff(run_command):
    result = run_command("rater_agreement", DATA / "stats" / "vcc2018_ratings.csv")
    assert result["alpha_ordinal"] == pytest.approx(0.2792, abs=5e-5)
    assert (result["ratings"], result["items"], result["shared_items"]) == (61_040, 20_580, 13_580)


def test_unused_levels_count(measure):
    result = measure(ROWS)
    assert (result["percent_agreement"], result["ci"]["percent_agreement"]) == (0.5, [0, 1])
    # Observed and chance agreement are 31/32 and 45/128 on five levels, but 1/2 and 3/8 on two.
    assert result["ac2_quadratic"] == pytest.approx(79 / 83)
    assert measure(ROWS, "--scale", "4-5")["ac2_quadratic"] == pytest.approx(1 / 5)


def test_missing_scores_are_skipped(measure):
    result = measure([*ROWS, "c,li,", "c,wang,NA", "d,li,0", "d,wang,0.0"], "--scale", "0-5")
    assert (result["ratings"], result["skipped"]) == (6, 2)


def test_participants_are_resampled(measure):
    header = "item,rater,score,participant_id"
    result = measure([f"{row},p1" for row in ROWS], header=header)
    assert (result["resampled"], result["ci"]["ac2_quadratic"]) == ("participants", None)
    assert "Row 3: An earlier row" in measure(["a,li,5,p1", "a,wang,5,p2"], header=header)["error_message"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a,wang,4", "It repeats the item and rater of row 3"),
        ("c,li,6", "The score 6 is outside the scale 1-5"),
        ("c,li,4.5", "“4.5” is not a whole number"),
        ("c,li,good", "“good” is not a number"),
        ("c,,4", "The column rater is empty"),
    ],
)
def test_invalid_row_is_rejected(measure, row, cause):
    assert f"Row 6: {cause}" in measure([*ROWS, row])["error_message"]


@pytest.mark.parametrize("scale", ["5", "5-1", "5-5", "1-1000"])
def test_invalid_scale_is_rejected(measure, scale):
    assert "such as 1-5" in measure(ROWS, "--scale", scale)["error_message"]


def test_undefined_value_has_a_reason(measure, tmp_path):
    result = measure(["a,li,5", "a,wang,5", "b,li,5", "b,wang,5"])
    assert result["alpha_ordinal"] is None
    call_command("rater_agreement", tmp_path / "r.csv", stdout=(output := io.StringIO()))
    assert "alpha_ordinal\t—\t—\tAlpha is undefined" in output.getvalue()
    assert "ac2_quadratic\t1.0000\t[1.0000, 1.0000]\n" in output.getvalue()


@pytest.mark.parametrize("heading", ["participant", "Participant ID", "受试者编号"])
def test_importer_headings_and_codes(measure, heading):
    rows = [f"{item},{rater},{1 + (item * rater) % 5}" for item in range(12) for rater in (1, 2)]

    def measure_with(column, prefixes):
        lines = [f"{row},{prefixes[index % len(prefixes)]}{index // 8}" for index, row in enumerate(rows)]
        return measure(lines, header=f"item,rater,score,{column}")

    result = measure_with(heading, "pPＰ")
    assert (result["resampled"], result["ignored_columns"]) == ("participants", [])
    assert result == measure_with("participant_id", "p")


def test_ignored_columns_are_reported(measure, tmp_path):
    result = measure([f"{row},p1" for row in ROWS], header="item,rater,score,patient")
    assert (result["resampled"], result["ignored_columns"]) == ("items", ["patient"])
    call_command("rater_agreement", tmp_path / "r.csv", stdout=(output := io.StringIO()))
    assert "Ignored columns: patient." in output.getvalue()
    assert "Intervals resample items" in output.getvalue()


def test_two_participant_columns_conflict(measure):
    header = "item,rater,score,participant,participant_id"
    assert "Keep one" in measure([f"{row},p1,p2" for row in ROWS], header=header)["error_message"]
