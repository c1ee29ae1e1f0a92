import io
import json
import statistics
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import openpyxl
import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone

from modeling.pretrained import hub
from reviewapp.management import base
from reviewapp.models import Assignment, AuditEvent, Participant, TextScore
from tests.files import read_csv

TRICKY = '=HYPERLINK("x")\n“引号”, 逗号；𠮷 <r>_x0041_</r> '


@pytest.fixture
def rated(study, post_answers):
    """Twelve cases: one revised, one flagged, one not submitted. Return the scores by assignment."""
    revised, flagged, drafted, *rest = Assignment.objects.all()
    post_answers(revised, "1111")
    post_answers(revised, "2345", revision_1=TRICKY)
    post_answers(flagged, flagged="on", reason="@噪声")
    post_answers(drafted, "1111", action="draft")
    scores_by_assignment = {revised: "2345"} | {
        assignment: f"{1 + index % 5}5{1 + index % 3}4" for index, assignment in enumerate(rest)
    }
    for assignment in rest:
        post_answers(assignment, scores_by_assignment[assignment])
    return scores_by_assignment


@pytest.mark.slow
def test_newest_unflagged_scores_count(admin, study, rated):
    teacher_relevance = [int(scores[0]) for scores in rated.values()]
    figures = admin.get(f"/api/studies/{study.pk}/results/").json()
    first = figures["scores"][0]
    assert (first["source"], first["criterion"], first["summary"]["n"]) == ("teacher", "relevance", 10)
    assert first["summary"]["mean"] == pytest.approx(statistics.mean(teacher_relevance))
    assert first["summary"]["sd"] == pytest.approx(statistics.stdev(teacher_relevance))
    assert first["distribution"] == [teacher_relevance.count(score) for score in range(1, 6)]
    assert (figures["flagged"], figures["revisions"][0]["revised"]) == (1, 1)
    assert (
        f"<b>{statistics.mean(teacher_relevance):.2f}</b>" in admin.get(f"/studies/{study.pk}/results/").text
    )


@pytest.mark.slow
def test_correctness_is_per_source(admin, study, rated):
    rows = admin.get(f"/api/studies/{study.pk}/results/?by=correct").json()["scores"]
    means = {
        (row["source"], row["group"]): row["summary"]["mean"]
        for row in rows
        if row["criterion"] == "relevance"
    }
    wrong = [
        int(scores[2])
        for assignment, scores in rated.items()
        if assignment.case.recording.visit.label != "HC"
    ]
    assert means["model", False] == pytest.approx(statistics.mean(wrong))
    assert ("teacher", False) not in means


@pytest.mark.slow
def test_no_partial_bertscore_mean(admin, study, rated, run_queued_jobs, monkeypatch):
    monkeypatch.setattr(hub, "find_local_model", lambda *_: None)
    monkeypatch.setattr(hub, "_is_on_hub", lambda *_: False)
    assert "download_models" in run_queued_jobs().error
    [figures] = admin.get(f"/api/studies/{study.pk}/results/").json()["revisions"]
    assert (figures["all_cases"]["bertscore_f1"], figures["unscored"]) == (None, 1)
    assert (figures["all_cases"]["hit_rate"]["mean"], figures["revised_cases"]["hit_rate"]["mean"]) == (
        0.9,
        0,
    )
    assert "download_models" in admin.get(f"/studies/{study.pk}/results/").text
    assert TextScore.objects.get().extractor in admin.get(f"/studies/{study.pk}/revisions/").text


@pytest.mark.slow
def test_csv_escapes_formulas(admin, study, rated):
    data = admin.get(f"/studies/{study.pk}/ratings.csv").getvalue()
    rows = read_csv(data)
    assert data.startswith(
        b"\xef\xbb\xbfstudy,corpus,participant_id,recording_id,task,rater,source,label,prediction,correct,relevance,faithfulness,original,revision,revised,bertscore_f1,hit_rate,flag,seconds,submitted_at"
    )
    assert len(rows) == 22
    [revised] = [row for row in rows if row["revised"] == "1"]
    assert (revised["revision"], revised["relevance"], revised["faithfulness"], revised["bertscore_f1"]) == (
        "'" + TRICKY,
        "2",
        "3",
        "",
    )
    assert [(row["flag"], row["relevance"]) for row in rows if row["flag"]] == [("'@噪声", "")] * 2


@pytest.mark.slow
def test_scores_only_has_no_free_text(admin, study, rated, tmp_path):
    call_command("export_ratings", "pilot", "--scores-only", "--output", tmp_path / "out.csv")
    data = (tmp_path / "out.csv").read_bytes()
    assert admin.get(f"/studies/{study.pk}/scores.csv").getvalue() == data
    assert admin.get(f"/api/studies/{study.pk}/export/csv/?scores_only=true").getvalue() == data
    columns = "study corpus participant_id recording_id task rater source label prediction correct"
    columns += " relevance faithfulness trained_on demo"
    full_rows = read_csv(admin.get(f"/api/studies/{study.pk}/export/csv/").getvalue())
    assert "original" in full_rows[0]
    assert read_csv(data) == [{name: row[name] for name in columns.split()} for row in full_rows]


@pytest.mark.slow
def test_export_reads_one_snapshot(admin, study, rated):
    def export_rows():
        return read_csv(admin.get(f"/studies/{study.pk}/ratings.csv").getvalue())

    def erase_before_the_scores(execute, sql, *rest):
        if 'FROM "reviewapp_rating"' in sql:
            participant = Participant.objects.filter(pk=next(iter(rated)).case.recording.visit.participant_id)
            with ThreadPoolExecutor() as pool:
                pool.submit(lambda: (participant.delete(), connection.close())).result(timeout=20)
        return execute(sql, *rest)

    before = export_rows()
    with connection.execute_wrapper(erase_before_the_scores):
        assert export_rows() == before
    assert len(export_rows()) < len(before)


@pytest.mark.slow
def test_xlsx_and_jsonl_are_exact(admin, study, rated, tmp_path):
    call_command("export_ratings", "pilot", "--output", tmp_path / "out.jsonl")
    lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text("utf-8").splitlines()]
    assert [row["revision"] for row in lines if row["revised"]] == [TRICKY]
    sheet = openpyxl.load_workbook(
        io.BytesIO(admin.get(f"/studies/{study.pk}/ratings.xlsx").getvalue())
    ).active
    [cell] = [cell for row in sheet for cell in row if "HYPERLINK" in str(cell.value)]
    assert (openpyxl.utils.escape.unescape(cell.value), cell.data_type, sheet.max_row) == (TRICKY, "s", 23)


@pytest.mark.slow
def test_empty_text_scores_null(run_command, tmp_path):
    pairs = [
        ("same", "找词困难", "找词困难"),
        ("negated", "无找词困难", "找词困难"),
        ("empty", "", "找词困难"),
    ]
    (tmp_path / "pairs.csv").write_text("\n".join(["ID;Candidate;Reference", *map(";".join, pairs)]), "gbk")
    result = run_command("score_texts", tmp_path / "pairs.csv")
    same, negated, empty = result["pairs"]
    assert (same["f1"], same["hit_rate"]) == (pytest.approx(1), 1)
    assert (negated["f1"] < 0.99, negated["hit_rate"]) == (True, 0)
    assert (empty["id"], empty["f1"], empty["f1_truncated"], empty["hit_rate"]) == ("empty", None, None, None)


@pytest.mark.slow
def test_api_pages_match_the_export(corpus, create_pilot_study, post_answers, admin):
    study, _other = create_pilot_study(corpus, overlap=50), create_pilot_study(corpus, "other")
    for assignment in Assignment.objects.all()[1:]:
        post_answers(assignment)
    url, paged = f"/api/studies/{study.pk}/ratings/?page_size=5", []
    while url:
        page = admin.get(url).json()
        url, paged = page["next"], [*paged, page["results"]]
    exported = admin.get(f"/studies/{study.pk}/ratings.jsonl").getvalue().splitlines()
    assert len(paged) == 3
    assert [row for page in paged for row in page] == [json.loads(line) for line in exported]


def test_export_is_audited_before_output(study, monkeypatch):
    def write_to_full_disk(_chunks, _target):
        raise OSError("No space left on device")

    monkeypatch.setattr(base, "write_output", write_to_full_disk)
    with pytest.raises(CommandError):
        call_command("export_ratings", "pilot")
    assert AuditEvent.objects.filter(action="ratings.exported").count() == 1


def test_newest_answer_ignores_the_clock(admin, study, post_answers, monkeypatch):
    assignment, now = Assignment.objects.first(), timezone.now()
    for hours, scores, action in [(0, "1111", "submit"), (1, "2345", "submit"), (2, "5555", "draft")]:
        monkeypatch.setattr(timezone, "now", lambda hours=hours: now - timedelta(hours=hours))
        assert post_answers(assignment, scores, action).status_code == 200
    monkeypatch.undo()
    rows = read_csv(admin.get(f"/studies/{study.pk}/scores.csv").getvalue())
    assert "".join(row["relevance"] + row["faithfulness"] for row in rows) == "2345"
    assert admin.get(f"/api/studies/{study.pk}/results/").json()["unsubmitted_changes"] == 1
