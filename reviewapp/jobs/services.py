"""Job state transitions. Each is a conditional UPDATE, so only one of two concurrent callers succeeds."""

import time
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import F, Min, Q, QuerySet, Value
from django.db.models.functions import Concat
from django.utils import timezone
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from modeling.errors import InvalidStateError
from reviewapp.audit.services import record_event
from reviewapp.jobs.registry import JobArguments, get_arguments_type, load_arguments
from reviewapp.models import Job, User

State = Job.State
HEARTBEAT_TIMEOUT = timedelta(seconds=30)
HEARTBEAT_GRACE_SECONDS = 3


@transaction.atomic
def create_job(arguments: JobArguments, *, subject: str, actor: User | None, queue: bool = True) -> Job:
    """Create a job and queue it. If `queue` is false, claim it instead, for the caller to run."""
    job = Job.objects.create(
        kind=arguments.kind,
        subject=subject,
        arguments=arguments.serialize(),
        created_by=actor,
        language=get_language() or "",
        **arguments.get_references(),
    )
    record_event(actor, "job.created", job)
    if not queue:
        return claim_job(job.pk) or job
    _send_task(job)
    return job


@transaction.atomic
def get_or_create_job(arguments: JobArguments, *, subject: str, actor: User | None, queue: bool) -> Job:
    """Like `create_job`, but reuse an active job with equal `arguments`, so that no request is paid twice."""
    for job in Job.objects.filter(kind=arguments.kind, state__in=Job.ACTIVE):
        if load_arguments(job) == arguments:
            return job if queue else reclaim_job(job=job)
    return create_job(arguments, subject=subject, actor=actor, queue=queue)


@transaction.atomic
def cancel_job(*, job: Job, actor: User | None) -> None:
    active = Job.objects.filter(pk=job.pk, state__in=Job.ACTIVE)
    if not active.update(state=State.CANCELLED, finished_at=timezone.now()):
        raise InvalidStateError(_("Job %(id)d has already ended.") % {"id": job.pk})
    record_event(actor, "job.cancelled", job)


@transaction.atomic
def retry_job(*, job: Job, actor: User | None) -> None:
    stopped = Job.objects.filter(pk=job.pk, state__in=Job.STOPPED)
    if not stopped.update(
        state=State.QUEUED, error="", result=None, finished_at=None, heartbeat=timezone.now()
    ):
        raise InvalidStateError(_("Only a failed or cancelled job can be retried."))
    record_event(actor, "job.retried", job)
    _send_task(job)


@transaction.atomic
def claim_job(job_id: int) -> Job | None:
    """Start a new attempt and return the job. Return None if the job is not queued."""
    queued = Job.objects.filter(pk=job_id, state=State.QUEUED)
    claimed = queued.update(state=State.RUNNING, attempt=F("attempt") + 1, heartbeat=timezone.now())
    return Job.objects.get(pk=job_id) if claimed else None


@transaction.atomic
def reclaim_job(*, job: Job) -> Job:
    """Claim an unfinished job in any state. A process that is running an earlier attempt stops."""
    unfinished = Job.objects.filter(pk=job.pk).exclude(state=State.DONE)
    unfinished.update(state=State.QUEUED, error="", finished_at=None)
    if claimed := claim_job(job.pk):
        return claimed
    raise InvalidStateError(_("Job %(id)d has already ended.") % {"id": job.pk})


def filter_current_attempt(job: Job) -> QuerySet[Job]:
    """Return a queryset that contains `job` while `job.attempt` is still running."""
    return Job.objects.filter(pk=job.pk, attempt=job.attempt, state=State.RUNNING)


def update_heartbeat(job: Job, **progress_fields: Any) -> bool:
    """Update `job.heartbeat` and `progress_fields`. Return False if this attempt must stop."""
    return bool(filter_current_attempt(job).update(heartbeat=timezone.now(), **progress_fields))


def append_log(job: Job, text: str) -> None:
    line = f"{timezone.localtime():%H:%M:%S} {text}\n"
    Job.objects.filter(pk=job.pk).update(log=Concat("log", Value(line)))


def update_arguments(job: Job, arguments: JobArguments) -> None:
    """Store the `arguments` that later attempts of `job` receive."""
    Job.objects.filter(pk=job.pk).update(arguments=arguments.serialize(), **arguments.get_references())


def mark_done(job: Job, result: dict[str, Any]) -> None:
    # No condition on the state: completed work is recorded even if the job was cancelled meanwhile.
    attempt = Job.objects.filter(pk=job.pk, attempt=job.attempt)
    attempt.update(state=State.DONE, result=result, finished_at=timezone.now())


def mark_failed(job: Job, error: str, result: dict[str, Any] | None = None) -> None:
    filter_current_attempt(job).update(
        state=State.FAILED, error=error, result=result, finished_at=timezone.now()
    )


def requeue_stale_jobs() -> None:
    """Requeue jobs with no heartbeat for `HEARTBEAT_TIMEOUT`: the worker died or the message was lost."""
    now = timezone.now()
    stale = Job.objects.filter(state__in=Job.ACTIVE).exclude(
        heartbeat__range=(now - HEARTBEAT_TIMEOUT, now + HEARTBEAT_TIMEOUT)
    )
    # Queued jobs have no heartbeat thread. Resending the oldest of each kind is enough to unblock a queue.
    oldest = Job.objects.filter(state=State.QUEUED).values("kind").annotate(first=Min("pk")).values("first")
    candidates = list(stale.filter(Q(state=State.RUNNING) | Q(pk__in=oldest.order_by())).defer("log"))
    # After a change of the clock every heartbeat looks stale, until a live job writes its next one.
    if any(job.state == State.RUNNING for job in candidates):
        time.sleep(HEARTBEAT_GRACE_SECONDS)
    for job in candidates:
        if stale.filter(pk=job.pk, heartbeat=job.heartbeat).update(
            state=State.QUEUED, heartbeat=timezone.now()
        ):
            _send_task(job)


def _send_task(job: Job) -> None:
    def send_message() -> None:
        from reviewapp.celery import app  # Slow to import, and unused by most commands.

        app.send_task("run_job", [job.pk], queue=get_arguments_type(job.kind).queue)

    # After a broker error, `requeue_stale_jobs` sends the message again.
    transaction.on_commit(send_message, robust=True)
