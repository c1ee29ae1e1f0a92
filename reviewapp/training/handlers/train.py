"""Train a run of any method, predict its test split, and score its explanations for experiments."""

from functools import partial
from typing import Any

from django.utils.translation import gettext as _

from modeling import records
from modeling.settings import Settings
from reviewapp.jobs.runner import JobFailedError, ProgressReporter
from reviewapp.models import Job, Run, Split
from reviewapp.training.handlers.baselines import run_baseline
from reviewapp.training.handlers.bertscore import compute_stored_bertscores
from reviewapp.training.handlers.generate import report_model_progress, store_missing_predictions
from reviewapp.training.queries.data_warnings import (
    count_run_data_issues,
)
from reviewapp.training.queries.datasets import Dataset
from reviewapp.training.queries.evaluation import compute_test_metrics
from reviewapp.training.queries.methods import Method
from reviewapp.training.services import generation_scores, predictions, runs


def run_training(job: Job, arguments: runs.TrainingArguments, progress: ProgressReporter) -> dict[str, Any]:
    run = job.run
    progress(_("Preparing"))
    dataset = Dataset.from_run(run, transcripts=Method.from_run(run).reads_transcripts)
    runs.check_recipe_unchanged(run, dataset)
    run_method = _run_dual_head if run.method == Run.Method.DUAL_HEAD else run_baseline
    result = run_method(run, dataset, progress)
    if (failed := run.predictions.exclude(error="")).count() == len(dataset.test) > 0:
        raise JobFailedError(
            _("Every recording failed. First error: %(reason)s") % {"reason": failed[0].error}
        )
    return {"run": run.pk, "test": compute_test_metrics(run), "data": count_run_data_issues(run), **result}


def _run_dual_head(run: Run, dataset: Dataset, progress: ProgressReporter) -> dict[str, Any]:
    settings = Settings(**run.settings)

    def report_progress(update: records.Progress) -> None:
        report_model_progress(progress, update)
        if len(update.history) > len(run.history):
            runs.store_history(run=run, history=update.history)

    if not run.trained:
        from modeling.neural.training import train

        saved_run = train(dataset.train, dataset.dev, settings, run.directory, report_progress)
        runs.finish_training(run=run, outcome=saved_run)

    keyword_models = generation_scores.get_keyword_models(run)
    # Without a classifier head, the label is extracted from the explanation, so the explanation is stored.
    source = (
        predictions.get_or_create_run_source(run=run) if keyword_models or not settings.classifies else None
    )
    result = store_missing_predictions(run, run.get_recordings(Split.TEST), source, progress)
    for model in keyword_models:
        pairs = generation_scores.find_unscored_pairs(run, model)
        texts = [(pair.candidate, pair.reference) for pair in pairs.values()]
        generation_scores.store_scores(
            pairs=pairs,
            bertscores=list(compute_stored_bertscores(texts, progress)),
            model=model,
            progress=partial(progress, _("Extracting keywords")),
        )
    return {"failures": result["failures"], "extractors": keyword_models}
