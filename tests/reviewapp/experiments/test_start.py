from collections import Counter

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from reviewapp.audit.services import record_event
from reviewapp.models import Experiment, Participant, Run
from reviewapp.training.services import runs


@pytest.mark.slow
def test_only_failed_runs_are_retried(corpus, plan, admin, run_queued_jobs):
    def post_plan():
        return admin.post(
            "/api/experiments/",
            plan | {"preset": "methods", "baselines": []},
            content_type="application/json",
        ).json()

    created = post_plan()
    cancelled = Run.objects.get(pk=created["cells"][0]["run"]).job
    admin.post(f"/jobs/{cancelled.pk}/cancel/")
    run_queued_jobs()
    assert "7 / 8" in admin.get(f"/experiments/{created['id']}/").text
    pending_row = admin.get(f"/api/experiments/{created['id']}/report/").json()["classification"]["rows"][0]
    assert (pending_row[4], pending_row[-1]) == (None, "Some of its runs have not finished.")
    assert Counter(cell["state"] for cell in post_plan()["cells"]) == {"done": 7, "queued": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"seeds": [1, 2]}, "one must be 42"),
        ({"setting": {}}, "Unknown names: setting"),
        ({"settings": {"epoch": 1}}, "Unknown names: epoch"),
        ({"settings": {"epochs": "many"}}, "whole number"),
        ({"settings": {"epochs": 1001}}, "at most 1000"),
        ({"ssl": {"epochs": 1001}}, "at most 1000"),
        ({"preset": "all"}, "preset:"),
        ({"preset": "voting", "corpora": ["clinic:PR"]}, "two tasks of one corpus"),
        ({"held_out": ["clinic"]}, "not held out"),
        ({"targets": "nobody"}, "no source named"),
        ({"preset": "methods", "baselines": ["few-shot"]}, "COGREVIEW_LLM_BASE_URL"),
    ],
)
def test_invalid_plan_writes_nothing(corpus, experiment, changes, expected_message):
    assert expected_message in experiment(**{"preset": "joint"} | changes)["error_message"]
    assert not (
        Experiment.objects.exists()
        or Run.objects.exists()
        or Participant.objects.filter(split="dev").exists()
    )


@pytest.mark.slow
def test_cancel_keeps_shared_runs(corpus, experiment, admin):
    experiment("--queue", preset="methods", baselines=[])
    later = experiment("--queue", name="later", preset="joint")
    admin.post(f"/experiments/{later['experiment']}/cancel/")
    assert set(Run.objects.filter(job__state="cancelled")) == set(Run.objects.filter(cells__method="joint"))


@pytest.mark.slow
def test_preview_only_reads(corpus, experiment):
    with CaptureQueriesContext(connection) as queries:
        assert experiment("--dry-run", preset="joint")["new_runs"] == 10
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}


@pytest.mark.slow
def test_interrupted_start_resumes(corpus, experiment, monkeypatch):
    create_run = runs.create_run

    def fail_at_third_run(**arguments):
        if Run.objects.count() == 2:
            raise OSError("disk full")
        return create_run(**arguments)

    with monkeypatch.context() as patch:
        patch.setattr(runs, "create_run", fail_at_third_run)
        assert experiment("--queue", preset="joint")["error_message"] == "disk full"
    assert not Experiment.objects.exists()
    result = experiment("--queue", preset="joint")
    assert (result["new_runs"], result["reused_runs"], Run.objects.count()) == (8, 2, 10)


@pytest.mark.slow
def test_large_runs_are_queued(corpus, experiment, monkeypatch):
    monkeypatch.setattr(runs, "ID_BATCH_SIZE", 5)
    experiment("--queue", preset="methods", corpora=["clinic:PR"], baselines=[])
    assert [(run.job.state, run.members.count()) for run in Run.objects.all()] == [("queued", 15)] * 4


@pytest.mark.slow
def test_redecoded_audio_prevents_reuse(corpus, experiment):
    experiment("--queue", preset="methods", baselines=[])
    record_event(None, "recording.redecoded", corpus.recordings.filter(task__code="PR").first())
    result = experiment("--dry-run", name="second", preset="methods", baselines=[])
    assert (result["new_runs"], result["reused_runs"]) == (4, 4)
