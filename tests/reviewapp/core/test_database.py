"""Transaction isolation and value handling that must be the same on SQLite and PostgreSQL."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction
from django.test import Client

from reviewapp.jobs.services import claim_job, create_job, mark_done
from reviewapp.models import Assignment, AuditEvent, Job, Rating, Submission
from reviewapp.providers.services.configuration import ServiceCheckArguments


def run_concurrently(*calls):
    barrier = threading.Barrier(len(calls))

    def run_call(call):
        barrier.wait()
        try:
            return call()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run_call, calls))


def test_transactions_are_serialized():
    @transaction.atomic
    def add_if_absent():
        if not AuditEvent.objects.exists():
            time.sleep(0.2)
            AuditEvent.objects.create(action="first")

    run_concurrently(*[add_if_absent] * 8)
    assert AuditEvent.objects.count() == 1


def test_autocommit_write_waits_for_lock():
    job, checked = (
        claim_job(create_job(ServiceCheckArguments("text"), subject="s", actor=None).pk),
        threading.Event(),
    )

    @transaction.atomic
    def read_state_twice():
        before = Job.objects.get().state
        checked.set()
        time.sleep(0.3)
        return before, Job.objects.get().state

    states, _ = run_concurrently(read_state_twice, lambda: checked.wait() and mark_done(job, {}))
    assert (states, Job.objects.get().state) == (("running", "running"), "done")


def test_concurrent_submissions_store_one(study, post_answers, sign_in):
    case = Assignment.objects.first()
    clients = [sign_in(case.rater) for _ in range(12)]
    responses = run_concurrently(
        *(lambda client=client: post_answers(case, client=client, sequence=1) for client in clients)
    )
    assert {response.status_code for response in responses} == {200}
    assert (Submission.objects.count(), Rating.objects.count()) == (1, 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "url",
    [
        "/api/explanations/?source=a%00b&corpus=%00",
        "/api/corpora/%00/",
        "/corpora/{corpus}/?q=%00&task=%00&label=%00&split=%00&page=%00",
        "/api/jobs/99999999999999999999999/",
    ],
)
def test_unstorable_lookup_is_not_an_error(admin, corpus, url):
    assert admin.get(url.format(corpus=corpus.pk)).status_code in (200, 400, 404)


def test_token_with_nul_is_rejected():
    assert Client().get("/api/jobs/", headers={"Authorization": "Token a\0b"}).status_code == 401


def test_edge_values_are_stored():
    texts = ["a\0b", "\\u0000", "\\\0\0"]
    Job.objects.create(kind="score", subject="长" * 300, arguments=texts, log="a\0b", total=2**40)
    job, nul = Job.objects.get(), "\0" if connection.vendor == "sqlite" else "\ufffd"
    assert (len(job.subject), job.total, job.log) == (300, 2**40, f"a{nul}b")
    assert job.arguments == [text.replace("\0", nul) for text in texts]
