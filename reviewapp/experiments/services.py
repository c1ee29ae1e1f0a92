"""Start, retry and cancel the runs of an experiment."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, InvalidStateError
from reviewapp.audit.services import record_event
from reviewapp.core.db.write_lock import commit_and_pause
from reviewapp.experiments import plans
from reviewapp.jobs.services import cancel_job, retry_job
from reviewapp.models import Cell, Corpus, Experiment, Job, Run, Source, Split, User
from reviewapp.providers.services.configuration import format_call_count, require_service
from reviewapp.providers.services.text_extraction import get_category_service, require_keyword_service
from reviewapp.training.queries.data_warnings import (
    count_data_issues,
    format_warnings,
)
from reviewapp.training.queries.datasets import CorpusSubset, select_subset_recordings
from reviewapp.training.services import runs
from reviewapp.training.services.run_plans import RunPlan, plan_runs, require_models
from reviewapp.training.services.split_plans import get_planned_splits, plan_splits, store_splits


@dataclass
class ExperimentPreview:
    """The numbers of runs and service calls that starting an experiment requires."""

    experiment: Experiment | None = None  # None in a dry run.
    new_run_count: int = 0
    reused_run_ids: set[int] = field(default_factory=set)
    few_shot_calls: int = 0
    text_calls: int = 0  # An upper bound, because equal texts share one request.

    data_counts: dict[str, int] = field(default_factory=dict)

    def format_notices(self) -> list[str]:
        lines = [
            _("Runs to make: %(new)d. Runs that exist and will be reused: %(reused)d.")
            % {"new": self.new_run_count, "reused": len(self.reused_run_ids)}
        ]
        for use, calls in (("audio", self.few_shot_calls), ("text", self.text_calls)):
            if calls:
                lines.append(format_call_count(calls, require_service(use)))
        return [*lines, *format_warnings(self.data_counts)]


def start_experiment(
    *, plan: Mapping[str, Any], actor: User | None, dry_run: bool = False
) -> ExperimentPreview:
    """Validate `plan` and queue its runs. Repeating a plan retries only its failed runs."""
    if existing := _find_experiment(plan):
        failed = 0 if dry_run else retry_failed_runs(experiment=existing, actor=actor)
        return ExperimentPreview(
            existing,
            new_run_count=failed,
            reused_run_ids={run.pk for run in get_experiment_runs(existing) if not run.job.is_active},
        )

    conditions, held_out = (_parse_conditions(plan[key]) for key in ("corpora", "held_out"))
    conditions += [condition for condition in held_out if condition not in conditions]
    _check_conditions(plan["preset"], conditions, held_out)
    corpora, rows = {condition.corpus for condition in conditions}, plans.expand_plan_methods(plan)
    require_models([methods[0] for methods in rows.values()], conditions)
    if Run.Method.FEW_SHOT in rows:
        require_service("audio", corpora)
    keyword_model = require_keyword_service("", corpora).model if plan["keywords"] == "service" else ""
    targets = Source.objects.filter(name=plan["targets"]).first()
    if plan["targets"] and not targets:
        raise InvalidInputError(_("There is no source named “%(targets)s”.") % plan)

    split_plans = [plan_splits(corpus) for corpus in corpora]
    planned_splits = get_planned_splits(split_plans)
    run_plans: dict[str, RunPlan] = {}
    cells: list[tuple[str, Cell]] = []
    for name, methods in rows.items():
        excluded = held_out if name == plans.JOINT else []
        for test_subsets in [conditions] if name == plans.JOINT else [[subset] for subset in conditions]:
            training_subsets = [subset for subset in test_subsets if subset not in excluded]
            for run_plan in plan_runs(methods, training_subsets, test_subsets, targets, planned_splits):
                run_plans[run_plan.recipe] = run_plan
                cells += [
                    (
                        run_plan.recipe,
                        Cell(
                            method=name, corpus=subset.corpus, task=subset.task, held_out=subset in excluded
                        ),
                    )
                    for subset in test_subsets
                ]

    preview = ExperimentPreview(
        data_counts=count_data_issues(select_subset_recordings(conditions), (), planned_splits)
    )
    for run_plan in run_plans.values():
        _count_run(preview, run_plan, keyword_model, corpora)
    if not dry_run:
        for split_plan in split_plans:
            store_splits(plan=split_plan, actor=actor)
        preview.experiment = _store_experiment(plan, keyword_model, run_plans.values(), cells, actor)
    return preview


def get_experiment_runs(experiment: Experiment) -> QuerySet[Run]:
    return Run.objects.filter(pk__in=experiment.cells.values("run")).select_related("job").order_by("pk")


def retry_failed_runs(*, experiment: Experiment, actor: User | None) -> int:
    """Resume the runs that stopped or have failed predictions, and return their number."""
    return _resume_runs(experiment, actor, retry_errors=True)


@transaction.atomic
def cancel_unfinished_runs(*, experiment: Experiment, actor: User | None) -> None:
    """Cancel the active runs of `experiment`, except those that an earlier experiment also uses."""
    for run in (
        get_experiment_runs(experiment)
        .filter(job__state__in=Job.ACTIVE)
        .exclude(cells__experiment__lt=experiment.pk)
    ):
        cancel_job(job=run.job, actor=actor)


def _find_experiment(plan: Mapping[str, Any]) -> Experiment | None:
    """Return the experiment that was started from `plan`. Raise InvalidInputError if another has its name."""
    experiment = Experiment.objects.filter(name=plan["name"]).first()
    if experiment and experiment.plan != plan:
        raise InvalidInputError(_("Another experiment is named “%(name)s”.") % plan)
    return experiment


def _find_reusable_run(recipe: str) -> Run | None:
    matching_runs = Run.objects.filter(recipe=recipe)
    return matching_runs.filter(job__state=Job.State.DONE).first() or matching_runs.first()


def _count_run(
    preview: ExperimentPreview, run_plan: RunPlan, keyword_model: str, corpora: Iterable[Corpus]
) -> None:
    """Add the run of `run_plan`, and the service calls that it still requires, to `preview`."""
    if run := _find_reusable_run(run_plan.recipe):
        preview.reused_run_ids.add(run.pk)
        if not _needs_job(run, keyword_model):
            return
    else:
        preview.new_run_count += 1
    method, test_count = run_plan.method, len(run_plan.recording_ids_by_split[Split.TEST])
    if method.kind == Run.Method.FEW_SHOT:
        preview.few_shot_calls += test_count
    if not method.requires_labels and any(get_category_service([corpus.pk]) for corpus in corpora):
        preview.text_calls += test_count
    if method.generates and keyword_model:
        preview.text_calls += 2 * test_count


def _store_experiment(
    plan: Mapping[str, Any],
    keyword_model: str,
    run_plans: Iterable[RunPlan],
    cells: Sequence[tuple[str, Cell]],
    actor: User | None,
) -> Experiment:
    """Store each run in separate transactions, then the experiment with `cells`, each paired with its recipe.

    An interruption leaves runs but no experiment. Starting `plan` again completes and reuses them.
    """
    runs_by_recipe = {}
    for run_plan in run_plans:
        with commit_and_pause():
            run = _find_reusable_run(run_plan.recipe) or runs.create_run(plan=run_plan, actor=actor)
        runs.add_missing_members(run=run, plan=run_plan)
        runs_by_recipe[run_plan.recipe] = run
    with commit_and_pause():
        if experiment := _find_experiment(plan):
            return experiment
        experiment = Experiment.objects.create(
            name=plan["name"], preset=plan["preset"], plan=plan, keyword_model=keyword_model
        )
        for recipe, cell in cells:
            cell.experiment, cell.run = experiment, runs_by_recipe[recipe]
        Cell.objects.bulk_create(cell for _recipe, cell in cells)
        record_event(actor, "experiment.created", experiment)
    _resume_runs(experiment, actor, retry_errors=False)
    return experiment


def _needs_job(run: Run, keyword_model: str, *, retry_errors: bool = False) -> bool:
    """Return whether `run` stopped, lacks the scores of `keyword_model`, or has errors to retry."""
    if run.job.state != Job.State.DONE:
        return run.job.is_stopped
    unscored = run.targets_id and keyword_model not in (run.job.result or {})["extractors"]
    return bool(unscored or (retry_errors and run.predictions.exclude(error="").exists()))


def _resume_runs(experiment: Experiment, actor: User | None, *, retry_errors: bool) -> int:
    resumed_count = 0
    for run in get_experiment_runs(experiment):
        if _needs_job(run, experiment.keyword_model, retry_errors=retry_errors):
            with commit_and_pause():
                if not Run.objects.filter(job=run.job, job__state=run.job.state).exists():
                    continue  # A concurrent request has resumed it.
                if run.job.is_stopped:
                    retry_job(job=run.job, actor=actor)
                else:
                    runs.continue_run(run=run, actor=actor)
            resumed_count += 1
    return resumed_count


def _parse_conditions(names: Sequence[str]) -> list[CorpusSubset]:
    return list(
        dict.fromkeys(condition for name in names for condition in CorpusSubset.parse(name).split_by_task())
    )


def _check_conditions(
    preset: str, conditions: Sequence[CorpusSubset], held_out: Sequence[CorpusSubset]
) -> None:
    for condition in conditions:
        test_recordings = select_subset_recordings([condition]).filter(visit__participant__split=Split.TEST)
        if not test_recordings.exclude(visit__label="").exists():
            raise InvalidStateError(
                _("%(condition)s has no labelled test recordings.") % {"condition": condition}
            )
    if preset == Experiment.Preset.VOTING and len({condition.corpus for condition in conditions}) == len(
        conditions
    ):
        raise InvalidInputError(_("Voting needs at least two tasks of one corpus."))
    if preset in (Experiment.Preset.JOINT, Experiment.Preset.VOTING) and len(conditions) < max(
        2, len(held_out) + 1
    ):
        raise InvalidInputError(
            _("Joint training needs at least two conditions, and one that is not held out.")
        )
