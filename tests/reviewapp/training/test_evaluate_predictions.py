import io

import pytest
from django.core.management import call_command

HEADER = "participant_id,recording_id,task,seed,label,p_hc,p_mci,p_ad"
ROWS = [
    "a,a1,AFT,42,HC,0.6,0.3,0.1",
    "b,b1,AFT,42,MCI,0.7,0.2,0.1",
    "c,c1,AFT,42,AD,0.1,0.1,0.8",
    "a,a1,AFT,7,HC,0.8,0.1,0.1",
    "b,b1,AFT,7,MCI,0.1,0.8,0.1",
    "c,c1,AFT,7,AD,0.1,0.1,0.8",
    "b,b2,PR,42,MCI,0.1,0.8,0.1",
    "b,b2,PR,7,MCI,0.1,0.1,0.8",
]


@pytest.fixture
def evaluate(run_command, tmp_path):
    def run(rows, *options, header=HEADER):
        (tmp_path / "p.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
        return run_command("evaluate_predictions", tmp_path / "p.csv", *options)

    return run


def test_documented_json(evaluate):
    result = evaluate(ROWS)
    accuracy, auroc = (result["tasks"]["AFT"][name] for name in ("accuracy", "auroc"))
    assert (accuracy["mean"], accuracy["sd"], *accuracy["ci"]) == pytest.approx((5 / 6, 18**-0.5, 0.5, 1))
    assert auroc["per_seed"] == pytest.approx({"7": 1, "42": 2 / 3})
    assert result["tasks"]["PR"]["auroc"]["mean"] is None
    assert result["voting"]["accuracy"]["per_seed"] == pytest.approx({"7": 1, "42": 2 / 3})
    assert result["class_wise"][""]["confusion"] == [[1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0]]


def test_two_classes_are_renormalised(evaluate):
    rows = ["a,a,CTD,1,HC,0.6,0.1,0.3", "b,b,CTD,1,AD,0.05,0.75,0.2"]
    two = evaluate(rows, "--classes", "HC,AD")["tasks"]["CTD"]
    assert (two["accuracy"]["mean"], two["auroc"]["mean"]) == (1, 1)
    three = evaluate(rows)["tasks"]["CTD"]
    assert (three["accuracy"]["mean"], three["auroc"]["mean"]) == (0.5, None)


def test_methods_are_compared(evaluate):
    rows = [f"p{n},{n}{task},{task},42,AD" for n in range(6) for task in ("AFT", "PR")]
    rows = [f"{row},{cells}" for cells in (",,,HC,llm,site", "0.1,0.1,0.8,,model,site") for row in rows]
    result = evaluate(rows, "--ours", "model", header=HEADER + ",predicted,method,corpus")
    assert list(result["tasks"]) == ["llm/site/AFT", "llm/site/PR", "model/site/AFT", "model/site/PR"]
    assert {key: evaluation["accuracy"]["mean"] for key, evaluation in result["votes"].items()} == {
        "llm/site": 0,
        "model/site": 1,
    }
    assert result["voting"]["accuracy"]["mean"] is None
    contrast = result["contrasts"][0]
    assert (contrast["condition"], contrast["theirs"], contrast["comparison"]["only_ours"]) == (
        "site/AFT",
        "llm",
        6,
    )
    assert (contrast["comparison"]["p"], contrast["p_holm"]) == (2 / 64, 4 / 64)


def test_voting_selects_multi_task_corpus(evaluate):
    rows = ["a,a1,CTD,7,AD,1,0,0,adress", *(f"{row},puth" for row in ROWS)]
    assert evaluate(rows, header=HEADER + ",corpus")["voting"] == evaluate(ROWS)["voting"]


def test_unequal_seeds_have_no_vote(evaluate):
    result = evaluate(ROWS[:-1])
    assert result["tasks"]["PR"]["accuracy"]["mean"] == 1
    assert "Seed 7 has 0 predictions for recording b2" in result["voting"]["accuracy"]["reason"]


def test_label_may_differ_by_visit(evaluate):
    result = evaluate(["a,1,PR,1,HC,1,0,0,2023", "a,2,PR,1,AD,1,0,0,2024"], header=HEADER + ",visit")[
        "voting"
    ]
    assert (result["participants"], result["recordings"], result["accuracy"]["mean"]) == (1, 2, 0.5)


def test_code_spellings(evaluate):
    rows = ["a,1,Story,1,HC,1,0,0", "ａ,1,STORY,2,HC,1,0,0", "a,2,个人回忆,1,HC,1,0,0", "a,2,ｐｒ,2,HC,1,0,0"]
    seeds = {task: evaluation["seeds"] for task, evaluation in evaluate(rows)["tasks"].items()}
    assert seeds == {"Story": [1, 2], "PR": [1, 2]}


@pytest.mark.parametrize("cells", ["0.33,0.33,0.33", '"0,5","0,3","0,2"', "50%,30%,20%", "5e-1,.3,0.2"])
def test_probability_formats(evaluate, cells):
    assert evaluate([f"a,a,pr,42.0,认知正常,{cells}"])["tasks"]["PR"]["accuracy"]["per_seed"] == {"42": 1}


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        (ROWS[1], "repeats the recording and seed of row 3"),
        ("d,d,AFT,7,HC,0.5,0.3,0.22", "sum to 1"),
        ("d,d,AFT,7,HC,1.2,-0.1,-0.1", "from 0 to 1"),
        ("d,d,AFT,7,HC,nan,0.5,0.5", "no probability under p_hc"),
        ("d,d,AFT,7,HC,,,", "no probability under p_hc, p_mci, p_ad"),
        ("d,d,AFT,7,HC,inf,0,0", "not a number"),
        ("d,d,AFT,7.5,HC,1,0,0", "not a whole number"),
        ("d,d,AFT,7,2,1,0,0", "is a number"),
        (",d,AFT,7,HC,1,0,0", "participant_id is empty"),
        ("d,a1,AFT,8,HC,1,0,0", "Row 2 gives this recording another"),
        ("a,a2,PR,7,AD,1,0,0", "add a visit column"),
    ],
)
def test_invalid_row(evaluate, row, expected_message):
    message = evaluate([*ROWS, row])["error_message"]
    assert message.startswith("Row 10: ")
    assert expected_message in message


@pytest.mark.parametrize(
    ("rows", "options", "expected_message"),
    [
        (ROWS, ["--classes", "HC,AD"], "Row 3: The label MCI is not among"),
        (["a,a,PR,1,HC,0,1,0"], ["--classes", "HC,AD"], "Row 2: p_hc and p_ad are both 0"),
        (ROWS[1:], [], "AFT: Seed 42 has 0 predictions for recording a1"),
        (ROWS, ["--ours", "kimi"], "“kimi” was not found"),
    ],
)
def test_invalid_file(evaluate, rows, options, expected_message):
    assert expected_message in evaluate(rows, *options)["error_message"]


def test_text_output(evaluate, tmp_path):
    evaluate([f"{row},{method}" for method in "xy" for row in ROWS], header=HEADER + ",method")
    call_command("evaluate_predictions", tmp_path / "p.csv", stdout=(output := io.StringIO()))
    assert "x/AFT\taccuracy\t0.833\t0.236\t[0.500, 1.000]\t3\n" in output.getvalue()
    assert "x/PR\tauroc\t—\t—\t—\t1\tAUROC needs every class" in output.getvalue()
    assert "AFT\tx\ty\twilcoxon\t—\t—\tThe two methods gave the same" in output.getvalue()


def test_participant_codes_are_folded(evaluate):
    rows = ["p0,1,AFT,42,HC,1,0,0", "P0,2,CTD,42,HC,1,0,0", "Ｐ0,3,PR,42,HC,0,0,1"]
    voting = evaluate(rows)["voting"]
    assert (voting["participants"], voting["accuracy"]["mean"]) == (1, 1)


def test_manifest_headings(evaluate):
    assert evaluate(ROWS, header="受试者编号,录音编号,任务,seed,标签,p_hc,p_mci,p_ad") == evaluate(ROWS)


def test_ignored_columns_and_unit(evaluate, tmp_path):
    result = evaluate([f"{row},1,70" for row in ROWS], header=HEADER + ",session,age")
    assert (result["ignored_columns"], result["resampled"]) == (["session", "age"], "participants")
    call_command("evaluate_predictions", tmp_path / "p.csv", stdout=(output := io.StringIO()))
    assert "intervals: participants.\nIgnored columns: session, age\n" in output.getvalue()


def test_trained_on_rows_are_excluded(evaluate):
    header = HEADER + ",trained_on"
    result = evaluate([f"{row},{row == ROWS[1]}" for row in ROWS], header=header)
    assert (result["trained_on"], result["tasks"]["AFT"]["accuracy"]["per_seed"]) == (1, {"7": 1, "42": 1})
    assert "nothing to evaluate" in evaluate([f"{row},1" for row in ROWS], header=header)["error_message"]
    assert "Row 2: trained_on is “maybe”" in evaluate([ROWS[0] + ",maybe"], header=header)["error_message"]


def test_rounded_code_is_rejected(evaluate):
    assert "Row 2: participant_id" in evaluate(["1.10101E+17,a1,AFT,42,HC,0.6,0.3,0.1"])["error_message"]


def test_task_ignores_a_trailing_period(evaluate):
    assert list(evaluate([ROWS[0], ROWS[1].replace("AFT", "AFT.")])["tasks"]) == ["AFT"]
