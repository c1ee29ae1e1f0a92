import signal
import threading
import time
from dataclasses import dataclass
from datetime import timedelta
from typing import get_type_hints

import pytest
from django.db import connection
from django.utils import timezone
from django.utils.module_loading import import_string

from reviewapp.jobs import registry
from reviewapp.jobs.registry import JobArguments, get_arguments_type, load_arguments, register_job_kind
from reviewapp.jobs.runner import execute_job
from reviewapp.jobs.services import claim_job, create_job, requeue_stale_jobs, update_heartbeat
from reviewapp.models import Corpus, Job, Participant, Recording, Study
from reviewapp.providers.services.configuration import ServiceCheckArguments
from reviewapp.studies.results import handlers as score
from reviewapp.studies.results.services import ScoringArguments
from reviewapp.withdrawal.services import withdrawal
from tests.files import build_corpus_rows


def create_scoring_job():
    study, _created = Study.objects.get_or_create(name="s", seed=1)
    return create_job(ScoringArguments(study), subject="s", actor=None)


def test_job_is_claimed_once():
    job = create_scoring_job()
    assert (claim_job(job.pk).attempt, claim_job(job.pk)) == (1, None)


@pytest.mark.parametrize("clock_change", [timedelta(minutes=1), timedelta(days=-1)], ids=["forward", "back"])
def test_only_dead_job_is_requeued(monkeypatch, clock_change):
    stale, live = claim_job(create_scoring_job().pk), claim_job(create_scoring_job().pk)
    Job.objects.update(heartbeat=timezone.now() - clock_change)
    monkeypatch.setattr("reviewapp.jobs.services.time.sleep", lambda _seconds: update_heartbeat(live))
    requeue_stale_jobs()
    assert claim_job(stale.pk).attempt == 2
    assert (update_heartbeat(stale), update_heartbeat(live)) == (False, True)


def test_only_oldest_queued_job_is_resent():
    oldest, *_newer = (create_scoring_job() for _ in range(5))
    Job.objects.update(heartbeat=(expired := timezone.now() - timedelta(minutes=1)))
    requeue_stale_jobs()
    assert list(Job.objects.exclude(heartbeat=expired)) == [oldest]


@pytest.mark.slow
def test_running_job_shows_progress_and_can_be_cancelled(admin, monkeypatch):
    job, pages = create_scoring_job(), []

    def run_slowly(job, arguments, progress):
        progress("Counting", 3, 7)
        for _ in range(200):
            time.sleep(0.1)
        return {}

    def poll_then_cancel():
        for _ in range(100):
            pages.append(admin.get("/jobs/").text)
            if "3 / 7" in pages[-1]:
                break
            time.sleep(0.1)
        admin.post(f"/jobs/{job.pk}/cancel/")
        connection.close()

    monkeypatch.setattr(score, "run_scoring", run_slowly)
    polling_thread = threading.Thread(target=poll_then_cancel)
    polling_thread.start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # As in a server started in the background.
    execute_job(claim_job(job.pk))
    polling_thread.join()
    assert "3 / 7" in pages[-1]
    assert Job.objects.get().state == "cancelled"


def test_exception_message_is_not_logged(admin, monkeypatch, run_queued_jobs):
    job = create_scoring_job()
    with monkeypatch.context() as patch:
        patch.setattr(score, "run_scoring", lambda job, *_: int(job.subject + "病人的话"[::-1]))
        failed = run_queued_jobs()
    assert ("unexpected error (ValueError)" in failed.error, "话的人病" in failed.log) == (True, False)
    monkeypatch.setattr(score, "run_scoring", lambda *_: {})
    admin.post(f"/jobs/{job.pk}/retry/")
    assert (run_queued_jobs().state, run_queued_jobs().error) == ("done", "")


@pytest.mark.parametrize("kind", Job.Kind.values)
def test_kind_has_queue_and_typed_handler(kind):
    arguments_type = get_arguments_type(kind)
    assert issubclass(arguments_type, get_type_hints(import_string(arguments_type.handler))["arguments"])
    assert arguments_type.queue in Job.QUEUES


@pytest.fixture
def register_kind(monkeypatch):
    """Return a function that registers a dataclass with the given field types, for one test."""
    monkeypatch.setitem(registry._arguments_types, "custom", None)

    def register(**field_types):
        cls = type("CustomArguments", (JobArguments,), {"__annotations__": field_types})
        return register_job_kind("custom", handler=f"{__name__}.run_custom_job")(dataclass(frozen=True)(cls))

    return register


def run_custom_job(job, arguments, progress):
    return {"note": arguments.note}


@pytest.fixture
def participant(import_rows, monkeypatch):
    monkeypatch.setattr(withdrawal, "STOP_TIMEOUT_SECONDS", 0)
    corpus = import_rows([row | {"participant_id": "P1"} for row in build_corpus_rows(people=1)])
    return corpus.participants.get()


@pytest.mark.slow
@pytest.mark.parametrize("reference", ["corpus", "study", "unknown_key"])
def test_withdrawal_stops_and_redacts_new_kind(
    reference, participant, register_kind, create_pilot_study, run_queued_jobs
):
    value = {"corpus": participant.corpus, "study": create_pilot_study(participant.corpus)}.get(reference, 7)
    arguments = register_kind(**{reference: type(value)}, note=str)(value, "P1_AFT.wav and P10")
    job = create_job(arguments, subject="Check P1", actor=None, queue=False)
    result = {"failures": [{"recording": Recording.objects.first().code, "reason": "said giraffe"}]}
    Job.objects.filter(pk=job.pk).update(log="Read P1", error="P1 failed", result=result)
    # Observe the cancelled row, before the withdrawal requeues it and clears its error and result.
    cancelled = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(withdrawal.time, "sleep", lambda _seconds: cancelled.append(Job.objects.get(pk=job.pk)))
        assert withdrawal.withdraw_participant(participant=participant, actor=None).stopped_jobs == [job]

    [row] = cancelled
    assert (row.state, update_heartbeat(job)) == ("cancelled", False)
    assert (row.subject, row.log, row.error) == ("Check […]", "Read […]", "[…] failed")
    assert row.result == {"failures": [{"recording": "[…]", "reason": "[…]"}]}
    assert load_arguments(row) == type(arguments)(value, "[…]_AFT.wav and P10")
    assert run_queued_jobs().result == {"note": "[…]_AFT.wav and P10"}


def test_withdrawal_deletes_job_for_own_recording(participant, register_kind):
    arguments = register_kind(recording=Recording)(Recording.objects.first())
    job = create_job(arguments, subject="", actor=None, queue=False)
    assert withdrawal.withdraw_participant(participant=participant, actor=None).stopped_jobs == [job]
    assert not Job.objects.filter(pk=job.pk).exists()


def test_withdrawal_leaves_unrelated_jobs(participant, register_kind):
    other_corpus = register_kind(corpus=Corpus, note=str)(Corpus.objects.create(name="other"), "P1")
    for arguments in (other_corpus, ServiceCheckArguments("text")):
        create_job(arguments, subject="P1", actor=None, queue=False)
    before = list(Job.objects.filter(state="running").values())
    assert withdrawal.withdraw_participant(participant=participant, actor=None).stopped_jobs == []
    assert list(Job.objects.filter(state="running").values()) == before


@pytest.mark.slow
def test_withdrawal_cancels_import_queued_before_its_corpus(run_command, import_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(withdrawal, "STOP_TIMEOUT_SECONDS", 0)
    job_id = run_command("import_corpus", tmp_path / "clinic/manifest.csv", "--name", "clinic", "--queue")[
        "job"
    ]
    withdrawal.withdraw_participant(
        participant=import_rows(build_corpus_rows(people=1)).participants.get(), actor=None
    )
    assert Job.objects.get(pk=job_id).state == "cancelled"


@pytest.mark.parametrize(
    "field_types", [{"participant": Participant}, {"second_corpus": Corpus | None}, {"corpus": int}]
)
def test_argument_without_foreign_key_is_rejected(field_types, register_kind):
    with pytest.raises(TypeError, match="matches no foreign key"):
        register_kind(**field_types)
