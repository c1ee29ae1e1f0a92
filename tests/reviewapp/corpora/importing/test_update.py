"""Importing a manifest into a corpus that already has its recordings."""

import datetime

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from reviewapp.corpora.importing.services.imports import confirm_import, repeat_check
from reviewapp.models import (
    AuditEvent,
    Corpus,
    Explanation,
    LabelChange,
    Participant,
    Recording,
    Transcript,
    User,
    Variable,
    Visit,
)
from tests.files import build_corpus_rows, write_manifest

ROW = {"participant_id": "P1", "audio": "a.wav"}


@pytest.fixture
def run_import(run_command, tmp_path):
    def run_import(rows, *options):
        return run_command(
            "import_corpus", write_manifest(tmp_path / "clinic", rows), "--name", "clinic", *options
        )

    return run_import


def list_changes(result):
    return {(change["column"], change["old"], change["new"]) for change in result["changes"]}


def test_update_lists_and_audits_changes(run_import):
    run_import([ROW | {"moca": 27, "task": "AFT", "split": "train", "variable:site": "east"}])
    rows = [ROW | {"moca": 20, "age": 70, "task": "NEW", "split": "test", "variable:site": "west"}]
    assert all("--update" in problem["message"] for problem in run_import(rows)["problems"])
    assert list_changes(run_import(rows, "--update", "--dry-run")) == {
        ("moca", "27", "20"),
        ("age", "", "70"),
        ("label", "HC", "MCI"),
        ("task", "AFT", "NEW"),
        ("split", "train", "test"),
        ("variable:site", "east", "west"),
    }
    assert Visit.objects.get().moca == 27

    assert run_import(rows, "--update")["problems"] == []
    fields = ("task__code", "visit__label", "visit__participant__split", "visit__variable_values__text")
    assert Recording.objects.values_list(*fields).get() == ("NEW", "MCI", "test", "west")
    assert LabelChange.objects.values_list("before", "after").get() == ("HC", "MCI")
    assert set(AuditEvent.objects.values_list("detail", flat=True)) >= {
        "moca: 27 > 20; age: - > 70; variable:site: east > west",
        "task: AFT > NEW",
        "split: train > test",
        "HC > MCI",
    }
    assert run_import(rows)["changes"] == []


def test_blank_cell_erases_nothing(run_import):
    run_import([ROW | {"label": "AD", "age": 70}])
    assert run_import([ROW | {"label": "", "age": ""}], "--update")["changes"] == []


def test_update_replaces_unused_texts(run_import):
    run_import([ROW | {"transcript": "旧的话", "explanation:x": "旧的解释"}])
    run_import([ROW | {"transcript": "新的话", "explanation:x": "新的解释"}], "--update")
    assert (Transcript.objects.get().text, Explanation.objects.get().text) == ("新的话", "新的解释")
    assert Transcript.objects.get().segments[0]["text"] == "新的话"
    assert not AuditEvent.objects.filter(detail__contains="的").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("split", "train"),
        ("task", "CTD"),
        ("language", "en"),
        ("explanation:model", "x"),
        ("prediction:model", "AD"),
    ],
)
def test_used_values_cannot_change(study, run_import, column, value):
    [problem] = run_import([build_corpus_rows()[0] | {column: value}], "--update")["problems"]
    assert (problem["row"], problem["column"]) == (2, column)
    assert "A study or a run uses" in problem["message"]


def test_conflict_names_rows_and_heading(run_import):
    rows = [
        ROW | {"年龄": 70},
        {"participant_id": "P2", "audio": "b.wav"},
        ROW | {"audio": "c.wav", "年龄": 71},
    ]
    [problem] = run_import(rows, "--update")["problems"]
    assert problem["heading"] == "年龄"
    assert "70 and 71" in problem["message"] and "The rows are 2 and 4" in problem["message"]


@pytest.mark.parametrize(
    ("options", "labels", "sources"),
    [
        ((), ["HC", ""], {"diagnosis": 1, "none": 1}),
        (("--label-source", "diagnosis_or_scores"), ["HC", "AD"], {"diagnosis": 1, "scores": 1}),
        (("--label-source", "scores"), ["MCI", "AD"], {"scores": 2}),
    ],
)
def test_label_follows_the_rule(run_import, options, labels, sources):
    rows = [ROW | {"临床诊断": "HC", "moca": 22}, {"participant_id": "P2", "audio": "b.wav", "moca": 10}]
    result = run_import(rows, "--column", "临床诊断=diagnosis", *options)
    assert [row["label"] for row in result["preview_rows"]] == labels
    assert (result["class_counts"], result["label_sources"]) == (dict.fromkeys(labels, 1), sources)
    stored = Visit.objects.order_by("pk").values_list("label", "diagnosis")
    assert list(stored) == list(zip(labels, ["HC", ""], strict=True))
    # The corpus remembers the mapping.
    result = run_import(rows)
    assert (result["problems"], result["changes"], result["ignored_columns"]) == ([], [], [])


def test_education_selects_the_thresholds(run_import):
    Corpus.objects.create(
        name="clinic",
        education_variable="years",
        score_thresholds=[{"moca_hc": 20}, {"min_education_years": 7, "moca_hc": 25}],
    )
    run_import(
        [
            {"participant_id": years, "audio": f"{years}.wav", "moca": 22, "variable:years": years}
            for years in (6, 7)
        ]
    )
    assert list(Visit.objects.order_by("pk").values_list("label", flat=True)) == ["HC", "MCI"]


def test_variables_are_typed(run_import):
    run_import([ROW | {"variable:years": "0", "variable:site": "01", "variable:day": "2026/3/12"}])
    values = {variable.kind: variable.values.get().value for variable in Variable.objects.all()}
    assert values == {"number": 0, "category": "01", "date": datetime.date(2026, 3, 12)}
    [problem] = run_import([ROW | {"variable:years": "many"}], "--update")["problems"]
    assert (problem["row"], problem["column"]) == (2, "variable:years")


def test_confirmation_requires_the_same_plan(run_import, admin, run_queued_jobs, tmp_path):
    run_import([ROW | {"age": 70}])
    actor, manifest = User.objects.get(), write_manifest(tmp_path / "new", [{"recording_id": "a", "age": 71}])
    upload = SimpleUploadedFile(manifest.name, manifest.read_bytes())
    admin.post("/corpora/upload/", {"name": "clinic", "loose": [upload]})
    repeat_check(check=run_queued_jobs(), update=True, actor=actor)
    check = run_queued_jobs()
    Visit.objects.update(age=72)
    confirm_import(check=check, actor=actor)
    failed = run_queued_jobs()
    assert "changed since the preview" in failed.result["problems"][0]["message"]
    assert Visit.objects.get().age == 72

    repeat_check(check=failed, update=True, actor=actor)
    check = run_queued_jobs()
    assert list_changes(check.result) == {("age", "72", "71")}
    confirm_import(check=check, actor=actor)
    assert (run_queued_jobs().state, Visit.objects.get().age) == ("done", 71)


@pytest.mark.slow
def test_withdrawn_participant_is_blocked(run_import, run_command):
    run_import([ROW])
    run_command("withdraw", "P1", "--corpus", "clinic", "--erase")
    for row, column in (
        (ROW | {"audio": "b.wav"}, "participant_id"),
        (ROW | {"participant_id": "P2"}, "audio"),
    ):
        [problem] = run_import([row], "--dry-run")["problems"]
        assert (problem["row"], problem["column"]) == (2, column)
    assert not Participant.objects.exists()
