"""Predict labels and generate explanations with a trained run."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from modeling import records
from modeling.settings import Settings
from reviewapp.corpora.services.samples import build_samples
from reviewapp.jobs.runner import ProgressReporter, build_batch_result, check_batch_result
from reviewapp.models import Job, Recording, Reply, Run, Source
from reviewapp.providers.services.text_extraction import (
    LOCAL_READER,
    extract_categories,
    get_category_service,
)
from reviewapp.training.queries.data_warnings import (
    find_same_code_recordings,
)
from reviewapp.training.queries.methods import Method
from reviewapp.training.services import predictions

RecordingPredictions = Iterator[tuple[Recording, records.Prediction]]


def run_generation(
    job: Job, arguments: predictions.GenerationArguments, progress: ProgressReporter
) -> dict[str, Any]:
    run, source = arguments.run, arguments.source
    recordings = predictions.select_split_recordings(arguments.corpus.pk, arguments.split)
    result = store_missing_predictions(run, recordings, source, progress, arguments.max_new_tokens)
    explanations = source.explanations.filter(recording__in=recordings) if source else None
    return check_batch_result(
        result
        | {
            "run": run.pk,
            "source": source and source.name,
            "trained_on": len(predictions.find_trained_on_recordings(run, recordings, match_codes=False)),
            "same_code": len(find_same_code_recordings(run, recordings)),
            "cut": explanations.filter(cut=True).count() if explanations else 0,
            "contradicts": explanations.filter(contradicts=True).count() if explanations else 0,
        }
    )


def store_missing_predictions(
    run: Run,
    recordings: QuerySet[Recording],
    source: Source | None,
    progress: ProgressReporter,
    max_new_tokens: int | None = None,
) -> dict[str, Any]:
    """Store the predictions that `recordings` lack, with explanations if `source` is given."""
    stored: QuerySet = source.explanations.all() if source else run.predictions.filter(error="")
    pending = recordings.exclude(pk__in=stored.values("recording"))
    samples = build_samples(pending, transcripts=Method.from_run(run).reads_transcripts)
    skipped_count, failures = recordings.count() - len(samples), {}
    trained_on_ids = predictions.find_trained_on_recordings(run, recordings, match_codes=False)
    outputs = _predict_samples(run, samples, bool(source), max_new_tokens, progress) if samples else iter(())
    for recording, prediction, reader in _extract_labels(run, outputs, progress):
        predictions.store_prediction(
            run=run,
            recording=recording,
            prediction=prediction,
            reader=reader,
            trained_on=recording.pk in trained_on_ids,
            source=source,
        )
        if prediction.error or (source and not prediction.explanation):
            failures[recording] = prediction.error or _("The model generated an empty explanation.")
    return build_batch_result(len(samples), failures, skipped_count=skipped_count)


def report_model_progress(progress: ProgressReporter, update: records.Progress) -> None:
    """Pass an `update` from `modeling` to `progress`, with a translated stage name."""
    stages = {
        "features": _("Encoding audio"),
        "loading": _("Loading the model"),
        "predicting": _("Predicting"),
    }
    progress(stages.get(update.stage, _("Training")), update.step, update.total)


def _predict_samples(
    run: Run,
    samples: dict[Recording, records.Sample],
    explain: bool,
    max_new_tokens: int | None,
    progress: ProgressReporter,
) -> RecordingPredictions:
    progress(_("Loading the model"))
    from modeling.neural.prediction import load

    recordings_by_id = {sample.id: recording for recording, sample in samples.items()}
    for prediction in load(run.directory).predict(
        samples.values(),
        explain=explain,
        max_new_tokens=max_new_tokens,
        on_progress=partial(report_model_progress, progress),
    ):
        yield recordings_by_id[prediction.id], prediction


def _extract_labels(
    run: Run, outputs: RecordingPredictions, progress: ProgressReporter
) -> Iterator[tuple[Recording, records.Prediction, str]]:
    """Yield each output with the name of the extractor of its label, which is empty for a classifier head.

    If `run` has no head, the text service extracts the label where it is permitted, as in the paper.
    """
    if Settings(**run.settings).classifies:
        yield from ((recording, prediction, "") for recording, prediction in outputs)
        return
    by_recording = dict(outputs)
    texts = [
        (recording, output.explanation) for recording, output in by_recording.items() if output.explanation
    ]
    service = get_category_service(recording.corpus_id for recording in by_recording)
    responses = (
        extract_categories(service, texts, partial(progress, _("Reading categories"))) if service else {}
    )
    for recording, prediction in by_recording.items():
        response = responses.get(recording)
        if isinstance(response, Reply):
            yield recording, replace(prediction, label=response.text or None), response.model
        elif response:
            yield recording, records.Prediction(prediction.id, error=str(response)), ""
        else:
            yield recording, prediction, LOCAL_READER if prediction.explanation else ""
