"""BERTScore and hit rate between explanations and their revisions."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db import transaction

from modeling.llm.errors import RequestError
from modeling.metrics.hit_rate import LOCAL_EXTRACTOR_NAME
from reviewapp.audit.services import record_event
from reviewapp.jobs.registry import JobArguments, register_job_kind
from reviewapp.jobs.services import create_job, retry_job
from reviewapp.models import Corpus, Job, Revision, Study, TextScore, User
from reviewapp.models.answers import RevisionQuerySet
from reviewapp.providers.services.text_extraction import (
    Progress,
    TextPair,
    compare_keywords,
    require_keyword_service,
)


@register_job_kind(
    Job.Kind.SCORE, handler="reviewapp.studies.results.handlers.run_scoring", unredacted=("subject",)
)
@dataclass(frozen=True)
class ScoringArguments(JobArguments):
    study: Study


def get_latest_scoring_job(study: Study) -> Job | None:
    return Job.objects.filter(kind=Job.Kind.SCORE, study=study).first()


@transaction.atomic
def queue_revision_scoring(*, study: Study) -> Job:
    """Ensure that a scoring job is queued. One job scores all new revisions, so the model loads once."""
    job = get_latest_scoring_job(study)
    if job is None or job.state in (Job.State.RUNNING, Job.State.DONE):
        return create_job(ScoringArguments(study), subject=study.name, actor=None)
    if job.is_stopped:
        retry_job(job=job, actor=None)
    return job


def build_text_pairs(revisions: Iterable[Revision]) -> list[TextPair]:
    """Pair each original explanation, as the candidate, with its revision, as the reference."""
    return [
        TextPair(revision.explanation.recording, revision.explanation.text, revision.text)
        for revision in revisions
    ]


def get_current_revisions(study: Study) -> RevisionQuerySet:
    rows = Revision.objects.filter_current(study.pk).select_related("explanation__recording__corpus")
    return rows.defer(*(f"explanation__recording__{name}" for name in ("peaks", "pauses", "contour")))


def store_hit_rates(*, study: Study, progress: Progress) -> list[RequestError]:
    revisions, failures = list(get_current_revisions(study).filter_without_keywords()), []
    comparisons = compare_keywords(build_text_pairs(revisions), model=study.keyword_model, progress=progress)
    with transaction.atomic():
        if not Study.objects.filter(pk=study.pk, keyword_model=study.keyword_model).exists():
            return []  # `keyword_model` has changed, and a new job is queued
        for revision, comparison in zip(revisions, comparisons, strict=True):
            if isinstance(comparison, RequestError):
                failures.append(comparison)
                continue
            fields = {
                "original_keywords": comparison.candidate_keywords,
                "revision_keywords": comparison.reference_keywords,
                "hit_rate": comparison.hit_rate,
                "extractor": comparison.extractor,
            }
            TextScore.objects.update_or_create(revision=revision, defaults=fields)
    return failures


def store_bertscore(*, revision: Revision, f1: float, f1_truncated: float) -> None:
    TextScore.objects.update_or_create(revision=revision, defaults={"f1": f1, "f1_truncated": f1_truncated})


@transaction.atomic
def choose_extractor(*, study: Study, remote: bool, actor: User) -> None:
    """Set the keyword extractor and recompute every hit rate, so that no statistic mixes two extractors."""
    corpora = Corpus.objects.filter(recordings__cases__study=study).distinct()
    study.keyword_model = require_keyword_service("", corpora).model if remote else ""
    study.save(update_fields=["keyword_model"])
    blank: dict = {"extractor": "", "original_keywords": [], "revision_keywords": [], "hit_rate": None}
    TextScore.objects.filter(revision__arm__study=study).update(**blank)
    record_event(actor, "study.extractor_chosen", study, study.keyword_model or LOCAL_EXTRACTOR_NAME)
    queue_revision_scoring(study=study)
