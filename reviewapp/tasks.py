"""The Celery task that runs a job, and the periodic threads of a worker."""

import logging
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from celery.signals import worker_ready
from django.db import close_old_connections
from django.utils import translation
from django.utils.translation import gettext as _

from reviewapp.celery import app
from reviewapp.core.subprocesses import PersistentSubprocess, spawn_command
from reviewapp.core.web import uploads
from reviewapp.corpora.importing.services import undo_log
from reviewapp.jobs import workers
from reviewapp.jobs.registry import get_arguments_type
from reviewapp.jobs.services import claim_job, filter_current_attempt, mark_failed, requeue_stale_jobs
from reviewapp.models import Cell, Job

EXIT_TIMEOUT_SECONDS = 5
WORKER_HEARTBEAT_INTERVAL_SECONDS = 10
HOUSEKEEPING_INTERVAL_SECONDS = 5
persistent_subprocess = PersistentSubprocess("run_jobs", idle_timeout_seconds=15 * 60)


@app.task(name="run_job")
def run_job(job_id: int) -> None:
    """Run the job in a subprocess, so that it can be killed and its memory is released."""
    job = claim_job(job_id)
    if job is None:
        return
    keeps_process = get_arguments_type(job.kind).keeps_process
    process = _run_in_persistent_subprocess(job) if keeps_process else _run_in_new_subprocess(job)
    if process.returncode is not None:
        with translation.override(job.language):
            message = _(
                "The job's process ended unexpectedly (code %(code)d). The server may have run out of memory."
            )
            mark_failed(job, message % {"code": process.returncode})  # No effect on a job that has ended.
    if Cell.objects.filter(run__job=job).exists():
        from reviewapp.experiments import reports  # Takes 25 MB, and most workers never need it.

        reports.precompute_reports(job)


def _run_in_new_subprocess(job: Job) -> subprocess.Popen[bytes]:
    # Unlike `translation.override`, the environment variable applies to every thread of the subprocess.
    with spawn_command("run_job", str(job.pk), str(job.attempt), COGREVIEW_LANGUAGE=job.language) as process:
        _wait_for_attempt(job, process)
        with suppress(subprocess.TimeoutExpired):
            process.wait(EXIT_TIMEOUT_SECONDS)
        process.kill()
    return process


def _run_in_persistent_subprocess(job: Job) -> subprocess.Popen[bytes]:
    process = persistent_subprocess.send_line(f"{job.pk} {job.attempt}")
    _wait_for_attempt(job, process)
    # After a failure or a cancellation, the subprocess may be blocked or out of memory.
    if Job.objects.filter(pk=job.pk, attempt=job.attempt, state=Job.State.DONE).exists():
        persistent_subprocess.start_idle_timer()
    else:
        persistent_subprocess.kill_process()
    return process


def _wait_for_attempt(job: Job, process: subprocess.Popen[bytes]) -> None:
    while process.poll() is None and filter_current_attempt(job).exists():
        time.sleep(0.2)


@worker_ready.connect
def start_periodic_threads(**_signal: object) -> None:
    # A solo worker does not answer Celery's ping while it runs a task, so it writes a heartbeat row.
    update_heartbeat = partial(workers.update_worker_heartbeat, queues=list(app.amqp.queues.consume_from))
    for interval_seconds, function in (
        (WORKER_HEARTBEAT_INTERVAL_SECONDS, update_heartbeat),
        (HOUSEKEEPING_INTERVAL_SECONDS, _run_housekeeping),
    ):
        threading.Thread(target=_call_periodically, args=(function, interval_seconds), daemon=True).start()


def _run_housekeeping() -> None:
    requeue_stale_jobs()
    undo_log.recover_interrupted_import()
    uploads.delete_abandoned_uploads()


def _call_periodically(function: Callable[[], None], interval_seconds: float) -> None:
    while True:
        try:
            function()
        except Exception:
            logging.getLogger(__name__).exception(
                "A periodic call failed. Retrying in %s s.", interval_seconds
            )
            close_old_connections()
        time.sleep(interval_seconds)
