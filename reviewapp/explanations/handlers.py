"""Request the teacher's explanations, for a corpus or as a trial for one recording."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from modeling.llm.errors import RequestError
from reviewapp.explanations.services import teaching
from reviewapp.jobs.runner import ProgressReporter, build_batch_result, check_batch_result
from reviewapp.models import Corpus, Job, Recording, Reply
from reviewapp.providers.services.configuration import format_call_count, require_service
from reviewapp.providers.services.response_cache import send_requests


def run_teaching(
    job: Job, arguments: teaching.TeachingArguments, progress: ProgressReporter
) -> dict[str, Any]:
    corpus, source = arguments.corpus, arguments.source
    recordings = teaching.select_unexplained_recordings(corpus, source.name)
    pending_count, failures = recordings.count(), {}
    for recording, outcome in _request_explanations(corpus, recordings, source.name, progress):
        if isinstance(outcome, RequestError):
            failures[recording] = str(outcome)
        else:
            teaching.store_teacher_explanation(
                source=source, recording=recording, analysis=outcome[0], distillation=outcome[1]
            )
    result = build_batch_result(
        pending_count, failures, skipped_count=corpus.recordings.count() - pending_count
    )
    return check_batch_result(result | {"source": source.name})


def run_teacher_trial(
    job: Job, arguments: teaching.TeacherTrialArguments, progress: ProgressReporter
) -> dict[str, Any]:
    recordings = Recording.objects.filter(pk=arguments.recording.pk)
    [(_recording, outcome)] = _request_explanations(
        arguments.corpus, recordings, arguments.source_name, progress
    )
    if isinstance(outcome, RequestError):
        raise outcome
    # Store primary keys, so that the job's row contains no text about the participant.
    return {"replies": [reply.pk for reply in outcome]}


def _request_explanations(
    corpus: Corpus, recordings: QuerySet[Recording], source_name: str, progress: ProgressReporter
) -> Iterator[tuple[Recording, tuple[Reply, Reply] | RequestError]]:
    """Yield each recording with its (analysis, distillation) responses, or with the error of either."""
    service = require_service("audio", [corpus])
    builder, analyses = teaching.TeacherRequestBuilder(service, recordings, source_name), {}
    progress.log_message(format_call_count(builder.count_calls(), service))
    yield from builder.errors.items()
    for request, response in send_requests(
        service, builder.analysis_requests, partial(progress, _("Analysing recordings"))
    ):
        if isinstance(response, RequestError):
            yield request.recording, response
        else:
            analyses[request.recording] = response
    for request, response in send_requests(
        service,
        builder.build_distillation_requests(analyses),
        partial(progress, _("Distilling explanations")),
    ):
        yield (
            request.recording,
            response if isinstance(response, RequestError) else (analyses[request.recording], response),
        )
