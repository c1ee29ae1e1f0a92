import pytest

# Just above the limit; above Python's recursion limit; deep enough to overflow the C parser's stack.
DEPTHS = [33, 5000, 500_000]


@pytest.mark.parametrize("depth", DEPTHS)
def test_json_body(admin, depth):
    response = admin.post("/api/studies/", "[" * depth + "]" * depth, content_type="application/json")
    assert (response.status_code, "nested too deeply" in response.json()["detail"]) == (400, True)


def test_json_body_at_limit(admin):
    response = admin.post("/api/studies/", "[" * 32 + "]" * 32, content_type="application/json")
    assert "Expected a dictionary" in response.text


@pytest.mark.parametrize("depth", DEPTHS)
def test_jsonl_line(run_command, tmp_path, depth):
    (tmp_path / "pairs.jsonl").write_text('{"id": ' + "[" * depth + "]" * depth + "}")
    assert "Line 1" in run_command("score_texts", tmp_path / "pairs.jsonl")["error_message"]


@pytest.mark.parametrize(
    "text",
    ["a = " + "[" * 5000 + "]" * 5000, "settings" + ".a" * 500 + " = 1"],
    ids=["arrays", "dotted keys"],
)
def test_toml_plan(run_command, tmp_path, text):
    (tmp_path / "plan.toml").write_text(text)
    assert (
        "is not a TOML file"
        in run_command("experiment", tmp_path / "plan.toml", "--dry-run")["error_message"]
    )
