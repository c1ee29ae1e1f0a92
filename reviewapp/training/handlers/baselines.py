"""Fit a baseline and predict its test split in one step. Baselines store no weights."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from django.utils.translation import gettext as _

from modeling import controls
from modeling.baselines import SslSettings
from modeling.errors import InvalidStateError
from modeling.llm import few_shot
from modeling.records import Prediction
from reviewapp.jobs.runner import ProgressReporter
from reviewapp.models import Reply, Run, Split
from reviewapp.providers.services.configuration import (
    format_call_count,
    require_service,
)
from reviewapp.providers.services.prompts import build_few_shot_settings, load_prompts
from reviewapp.providers.services.response_cache import (
    LLMRequest,
    compute_cache_key,
    count_uncached_requests,
    send_requests,
    wrap_parsing_request,
)
from reviewapp.training.handlers.generate import report_model_progress
from reviewapp.training.queries.datasets import Dataset
from reviewapp.training.services import predictions, runs


def run_baseline(run: Run, dataset: Dataset, progress: ProgressReporter) -> dict[str, Any]:
    on_progress, splits = partial(report_model_progress, progress), (dataset.train, dataset.dev, dataset.test)
    if run.method == Run.Method.SSL:
        from modeling.neural.baselines.ssl_model import fit_and_predict

        outputs = fit_and_predict(*splits, SslSettings(**run.settings), on_progress)
        libraries = ["torch", "transformers", "av"]
    elif run.method == Run.Method.FEW_SHOT:
        outputs, libraries = list(_predict_few_shot(run, dataset, progress)), ["openai", "av"]
    else:
        outputs, libraries = controls.fit_and_predict(*splits, run.method, on_progress), ["numpy", "av"]

    recordings_by_id = {sample.id: recording for recording, sample in dataset.samples[Split.TEST].items()}
    trained_on_ids = predictions.find_trained_on_recordings(
        run, run.get_recordings(Split.TEST), match_codes=False
    )
    for prediction in outputs:
        recording = recordings_by_id[prediction.id]
        predictions.store_prediction(
            run=run,
            recording=recording,
            prediction=prediction,
            reader="",
            trained_on=recording.pk in trained_on_ids,
            source=None,
        )
    runs.finish_baseline(run=run, dataset=dataset, libraries=libraries)
    no_label_message = _("The response contains no category, and counts as incorrect.")
    return {
        "failures": [
            {
                "recording": recordings_by_id[prediction.id].code,
                "reason": prediction.error or no_label_message,
            }
            for prediction in outputs
            if not prediction.label
        ]
    }


def _predict_few_shot(run: Run, dataset: Dataset, progress: ProgressReporter) -> Iterator[Prediction]:
    corpora = {recording.corpus for samples in dataset.samples.values() for recording in samples}
    service, prompts = require_service("audio", corpora), load_prompts()
    if run.settings != build_few_shot_settings(run.settings["seed"]):
        raise InvalidStateError(
            _(
                "The service or the prompts have changed since this run was planned. Start the experiment "
                "under a new name."
            )
        )
    examples = few_shot.draw_examples(dataset.train, run.settings["seed"])
    test_samples = dataset.samples[Split.TEST]
    requests = [
        LLMRequest(
            recording,
            compute_cache_key(run.recipe, sample.id),
            wrap_parsing_request(few_shot.classify_sample, examples, sample, prompts),
            [corpus.pk for corpus in corpora],
        )
        for recording, sample in test_samples.items()
    ]
    progress.log_message(format_call_count(count_uncached_requests(requests), service))
    for request, response in send_requests(service, requests, partial(progress, _("Predicting"))):
        sample_id = test_samples[request.recording].id
        yield (
            Prediction(sample_id, label=response.text or None)
            if isinstance(response, Reply)
            else Prediction(sample_id, error=str(response))
        )
