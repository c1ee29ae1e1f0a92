"""Run a claimed job in the current process, which is a worker's subprocess or a command."""

import _thread
import logging
import signal
import sys
import threading
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.db import Error, connection
from django.utils.module_loading import import_string
from django.utils.translation import gettext as _
from tqdm import tqdm

from modeling.errors import UserFacingError
from reviewapp.core.infrastructure_errors import DISK_FULL_ERRNOS, describe_infrastructure_error
from reviewapp.jobs import services as jobs
from reviewapp.jobs.registry import load_arguments
from reviewapp.models import Job, Recording

HEARTBEAT_INTERVAL_SECONDS = 1


class JobFailedError(UserFacingError):
    """The job ran, but its work failed. `result` is stored with the error message."""

    def __init__(self, message: str, result: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.result = result


class ProgressReporter:
    """A handler's progress callback. The heartbeat thread writes `fields` to the job's row."""

    def __init__(self, job: Job, *, show_bar: bool) -> None:
        self.job, self.show_bar = job, show_bar
        self.bar: tqdm | None = None
        self.fields: dict[str, Any] = {"stage": "", "done": 0, "total": 0, "seconds_left": None}
        self.stage_start_time, self.stage_start_count = 0.0, 0

    def __call__(self, stage: str, done: int = 0, total: int = 0) -> None:
        if stage != self.fields["stage"]:
            self.close()
            self.bar = tqdm(desc=stage, total=total, initial=done, disable=not self.show_bar)
            self.stage_start_time, self.stage_start_count = time.monotonic(), done
            jobs.append_log(self.job, stage)
        if self.bar is not None:
            self.bar.update(done - self.bar.n)
        elapsed, item_count = time.monotonic() - self.stage_start_time, done - self.stage_start_count
        seconds_left = elapsed / item_count * (total - done) if item_count > 0 else None
        self.fields = {"stage": stage, "done": done, "total": total, "seconds_left": seconds_left}

    def log_message(self, message: str) -> None:
        jobs.append_log(self.job, message)
        if self.show_bar:
            tqdm.write(message, file=sys.stderr)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


def build_batch_result(
    attempted_count: int, failures: Mapping[Recording, str], *, skipped_count: int
) -> dict[str, Any]:
    """Return the result of a job that processes recordings. `failures` maps each to its error message."""
    return {
        "done": attempted_count - len(failures),
        "failed": len(failures),
        "skipped": skipped_count,
        "failures": [
            {"recording": recording.code, "reason": reason} for recording, reason in failures.items()
        ],
    }


def check_batch_result(result: dict[str, Any]) -> dict[str, Any]:
    """Return `result`, or raise JobFailedError if every recording failed."""
    if result["failed"] and not (result["done"] or result["skipped"]):
        raise JobFailedError(
            _("Every recording failed. First error: %(reason)s") % result["failures"][0], result
        )
    return result


class _JobLogHandler(logging.Handler):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def emit(self, record: logging.LogRecord) -> None:
        jobs.append_log(self.job, record.getMessage())


def execute_job(job: Job, *, show_bar: bool = False) -> None:
    """Call the handler of `job`, and store its result or error in the job's row."""
    # Cancellation raises KeyboardInterrupt, but a process started in the background inherits SIG_IGN.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.default_int_handler)
    progress, finished, log_handler = (
        ProgressReporter(job, show_bar=show_bar),
        threading.Event(),
        _JobLogHandler(job),
    )
    heartbeat_thread = threading.Thread(target=_send_heartbeats, args=(job, progress, finished), daemon=True)
    logging.getLogger("modeling").addHandler(log_handler)
    try:
        try:
            heartbeat_thread.start()
            arguments = load_arguments(job)
            result = import_string(arguments.handler)(job, arguments, progress)
        finally:
            finished.set()
            heartbeat_thread.join()
            progress.close()
            logging.getLogger("modeling").removeHandler(log_handler)
        jobs.update_heartbeat(job, **progress.fields)
        jobs.mark_done(job, result)
    except KeyboardInterrupt:
        if jobs.filter_current_attempt(job).exists():
            jobs.cancel_job(job=job, actor=None)
    except UserFacingError as error:
        jobs.mark_failed(job, str(error), error.result if isinstance(error, JobFailedError) else None)
    except Exception as error:
        jobs.mark_failed(job, _report_unexpected_error(job, error))


def _report_unexpected_error(job: Job, error: Exception) -> str:
    """Log the traceback of `error`, and return the message for `job.error`."""
    if isinstance(error, OSError) and error.errno not in DISK_FULL_ERRNOS:
        return _("A file could not be read or written: %(error)s") % {"error": error}
    # Omit the exception's message, which may contain patient data.
    jobs.append_log(job, "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__)
    if outage := describe_infrastructure_error(error):
        return outage[1]
    message = _("The job failed with an unexpected error (%(name)s). Its log contains the traceback.")
    return message % {"name": type(error).__name__}


def _send_heartbeats(job: Job, progress: ProgressReporter, finished: threading.Event) -> None:
    """Update the heartbeat until `finished` is set. Interrupt the main thread if the attempt has ended."""
    while not finished.wait(HEARTBEAT_INTERVAL_SECONDS):
        with suppress(Error):  # The database is locked or unavailable: retry after the next interval.
            if not jobs.update_heartbeat(job, **progress.fields):
                _thread.interrupt_main()
                break
    connection.close()
