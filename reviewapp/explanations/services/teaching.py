"""The teacher's explanations: an analysis of each recording, then its distillation."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from modeling.llm import teacher
from modeling.llm.errors import RequestError
from modeling.llm.service import Service
from modeling.records import Sample
from reviewapp.corpora.services.samples import build_samples
from reviewapp.explanations.services import sources
from reviewapp.jobs.registry import JobArguments, register_job_kind
from reviewapp.jobs.services import get_or_create_job
from reviewapp.models import Corpus, Explanation, Job, PendingImport, Recording, Reply, Source, User
from reviewapp.providers.services.configuration import require_service
from reviewapp.providers.services.prompts import load_prompts
from reviewapp.providers.services.response_cache import (
    LLMRequest,
    compute_cache_key,
    count_uncached_requests,
    get_cached_responses,
)

DEFAULT_SOURCE = "teacher"


@register_job_kind(
    Job.Kind.TEACH,
    handler="reviewapp.explanations.handlers.run_teaching",
    queue="long",
    unredacted=("subject",),
)
@dataclass(frozen=True)
class TeachingArguments(JobArguments):
    corpus: Corpus
    source: Source


@register_job_kind(
    Job.Kind.TRY_TEACHER,
    handler="reviewapp.explanations.handlers.run_teacher_trial",
    unredacted=("subject", "source_name"),
)
@dataclass(frozen=True)
class TeacherTrialArguments(JobArguments):
    corpus: Corpus
    recording: Recording
    source_name: str


class TeacherRequestBuilder:
    """Builds the requests of both stages for `recordings`. `errors` holds those that have no valid prompt."""

    def __init__(self, service: Service, recordings: QuerySet[Recording], source_name: str) -> None:
        self.prompts = load_prompts()
        self.key_prefix = (service.host, service.model, source_name.casefold())
        self.samples = build_samples(recordings)
        self.analysis_requests: list[LLMRequest] = []
        self.errors: dict[Recording, RequestError] = {}
        for recording, sample in self.samples.items():
            try:
                self.analysis_requests.append(self._build_analysis_request(recording, sample))
            except RequestError as error:
                self.errors[recording] = error

    def build_distillation_requests(self, analyses: Mapping[Recording, Reply]) -> list[LLMRequest]:
        return [
            self._build_distillation_request(recording, reply.text) for recording, reply in analyses.items()
        ]

    def count_calls(self, *, new_recording_count: int = 0) -> int:
        """Return the number of uncached requests, plus two for each of `new_recording_count` recordings."""
        cached = get_cached_responses([request.key for request in self.analysis_requests])
        analyses = {
            request.recording: cached[request.key]
            for request in self.analysis_requests
            if request.key in cached
        }
        unanalysed_count = new_recording_count + len(self.analysis_requests) - len(analyses)
        return 2 * unanalysed_count + count_uncached_requests(self.build_distillation_requests(analyses))

    def _build_analysis_request(self, recording: Recording, sample: Sample) -> LLMRequest:
        send = partial(teacher.analyse_recording, sample=sample, prompts=self.prompts)
        return self._build_request(recording, self.prompts.build_analysis_prompt(sample).text, send)

    def _build_distillation_request(self, recording: Recording, analysis: str) -> LLMRequest:
        sample = self.samples[recording]
        send = partial(teacher.distil_analysis, sample=sample, analysis=analysis, prompts=self.prompts)
        return self._build_request(
            recording, self.prompts.build_distillation_prompt(sample, analysis).text, send
        )

    def _build_request(self, recording: Recording, prompt: str, send: Any) -> LLMRequest:
        return LLMRequest(
            recording, compute_cache_key(*self.key_prefix, str(recording.public_id), prompt), send
        )


def select_unexplained_recordings(corpus: Corpus, source_name: str) -> QuerySet[Recording]:
    return corpus.recordings.exclude(explanations__source__name__iexact=source_name)


def count_teacher_calls(service: Service, corpus: Corpus, source_name: str) -> int:
    """Return the number of uncached requests. Prompts are built only for recordings with cached responses."""
    pending = select_unexplained_recordings(corpus, source_name).exclude(visit__label="")
    builder = TeacherRequestBuilder(
        service, pending.filter(pk__in=Reply.objects.values("recording")), source_name
    )
    return builder.count_calls(new_recording_count=pending.filter(replies=None).count())


@transaction.atomic
def start_teaching(
    *, corpus: Corpus, source_name: str = DEFAULT_SOURCE, actor: User | None, queue: bool = True
) -> Job:
    PendingImport.require_none(corpus)
    require_service("audio", [corpus])
    source = sources.get_or_create_source(name=source_name, kind=Source.Kind.TEACHER)
    return get_or_create_job(TeachingArguments(corpus, source), subject=corpus.name, actor=actor, queue=queue)


def start_teacher_trial(*, recording: Recording, source_name: str, actor: User) -> Job:
    """Queue both stages for `recording`. The responses are cached, but no explanation is stored."""
    require_service("audio", [recording.corpus])
    arguments = TeacherTrialArguments(recording.corpus, recording, source_name)
    return get_or_create_job(arguments, subject=recording.corpus.name, actor=actor, queue=True)


def store_teacher_explanation(
    *, source: Source, recording: Recording, analysis: Reply, distillation: Reply
) -> None:
    defaults = {
        "text": distillation.text.replace("\r", ""),
        "prediction": recording.visit.label,
        "analysis": analysis,
        "distillation": distillation,
    }
    Explanation.objects.get_or_create(source=source, recording=recording, defaults=defaults)
