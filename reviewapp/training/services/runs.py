"""Create runs and store their results."""

from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from itertools import batched

from django.db import transaction
from django.utils.translation import gettext as _

from modeling import runs as saved_runs
from modeling.errors import InvalidStateError
from modeling.records import Epoch
from modeling.settings import Settings
from reviewapp.audit.services import record_event
from reviewapp.core.db.bulk import insert_rows
from reviewapp.core.db.write_lock import commit_and_pause
from reviewapp.jobs.registry import JobArguments, register_job_kind
from reviewapp.jobs.services import create_job, mark_failed, reclaim_job, retry_job
from reviewapp.models import Job, Recording, Run, RunRecording, Source, User
from reviewapp.training.queries.datasets import CorpusSubset, Dataset
from reviewapp.training.queries.methods import Method
from reviewapp.training.services.run_plans import RunPlan, compute_recipe, plan_runs, require_models
from reviewapp.training.services.split_plans import (
    ID_BATCH_SIZE,
    build_data_changed_error,
    get_planned_splits,
    plan_splits,
    store_splits,
)


@register_job_kind(
    Job.Kind.TRAIN,
    handler="reviewapp.training.handlers.train.run_training",
    queue="long",
    unredacted=("subject",),
)
class TrainingArguments(JobArguments):
    """No fields: `Run.job` references the job."""


def start_training(
    *,
    subsets: Sequence[CorpusSubset],
    settings: Settings,
    targets: Source | None = None,
    actor: User | None,
    queue: bool = True,
) -> Run:
    """Validate the data and start a run. An unfinished run with the same recipe is resumed instead."""
    method = Method(Run.Method.DUAL_HEAD, asdict(settings))
    require_models([method], subsets)
    split_plans = [plan_splits(corpus) for corpus in {subset.corpus for subset in subsets}]
    [plan] = plan_runs([method], subsets, subsets, targets, get_planned_splits(split_plans))
    for split_plan in split_plans:
        store_splits(plan=split_plan, actor=actor)
    with commit_and_pause():
        run = Run.objects.filter(recipe=plan.recipe).exclude(job__state=Job.State.DONE).first()
        if run is None:
            run = create_run(plan=plan, actor=actor, queue=queue)
            if run.job.is_active:
                return run
    add_missing_members(run=run, plan=plan)
    with transaction.atomic():
        run.job.refresh_from_db()
        if not queue:
            run.job = reclaim_job(job=run.job)
        elif run.job.is_stopped:
            retry_job(job=run.job, actor=actor)
    return run


@transaction.atomic
def create_run(*, plan: RunPlan, actor: User | None, queue: bool = True) -> Run:
    """Store `plan`. Raise InvalidStateError if one of its recordings is no longer in the planned split.

    A run with more than `ID_BATCH_SIZE` recordings is stored without them and with a stopped job, to limit
    the duration of the transaction. The caller must call `add_missing_members`, then retry the job.
    """
    is_complete = plan.recording_count <= ID_BATCH_SIZE
    job = create_job(
        TrainingArguments(), subject=plan.description[:200], actor=actor, queue=queue and is_complete
    )
    run = Run.objects.create(
        method=plan.method.kind,
        settings=plan.method.settings,
        recipe=plan.recipe,
        data=plan.description,
        targets=plan.targets,
        job=job,
    )
    if is_complete:
        for split, ids in plan.recording_ids_by_split.items():
            _insert_members(run, split, ids)
    else:
        mark_failed(
            job,
            _(
                "This run is not completely stored yet. If that persists, start it again with the "
                "same settings."
            ),
        )
        job.refresh_from_db()
    record_event(actor, "run.created", run)
    return run


def add_missing_members(*, run: Run, plan: RunPlan) -> None:
    """Store the recordings of `plan` that `run` lacks, with one transaction per batch."""
    if run.members.count() < plan.recording_count:
        for split, ids in plan.recording_ids_by_split.items():
            for batch in batched(ids, ID_BATCH_SIZE, strict=False):
                with commit_and_pause():
                    _insert_members(run, split, batch)


def _insert_members(run: Run, split: str, recording_ids: Sequence[int]) -> None:
    if Recording.objects.filter(pk__in=recording_ids, visit__participant__split=split).count() < len(
        recording_ids
    ):
        raise build_data_changed_error()
    stored_ids = set(run.members.filter(recording__in=recording_ids).values_list("recording", flat=True))
    rows = (
        {"run_id": run.pk, "split": split, "recording_id": pk} for pk in recording_ids if pk not in stored_ids
    )
    insert_rows(RunRecording, rows)


def continue_run(*, run: Run, actor: User | None) -> None:
    """Queue a job that adds the missing predictions and scores of a finished `run`, without retraining."""
    run.job = create_job(TrainingArguments(), subject=run.job.subject, actor=actor)
    run.save(update_fields=["job"])


def check_recipe_unchanged(run: Run, dataset: Dataset) -> None:
    if not run.trained and run.recipe != compute_recipe(Method.from_run(run), dataset):
        raise InvalidStateError(
            _("The settings or the data have changed since this run began. Start a new run.")
        )


def store_history(*, run: Run, history: Sequence[Epoch]) -> None:
    run.history = [asdict(epoch) for epoch in history]
    run.save(update_fields=["history"])


@transaction.atomic
def finish_training(*, run: Run, outcome: saved_runs.Run) -> None:
    store_history(run=run, history=outcome.history)
    run.best_epoch, run.fingerprint, run.versions = outcome.best_epoch, outcome.fingerprint, outcome.versions
    run.save()


def finish_baseline(*, run: Run, dataset: Dataset, libraries: Sequence[str]) -> None:
    run.fingerprint, run.versions = dataset.fingerprint, {name: version(name) for name in libraries}
    run.save()
