"""Apply a trained run to recordings, and store its predictions."""

from dataclasses import dataclass

from django.db import transaction
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from modeling import records
from modeling.errors import InvalidInputError, InvalidStateError
from modeling.labels import CLASSES
from modeling.normalization import remove_nul
from reviewapp.explanations.services import sources
from reviewapp.jobs.registry import JobArguments, register_job_kind
from reviewapp.jobs.services import get_or_create_job
from reviewapp.models import (
    Corpus,
    Explanation,
    Job,
    PendingImport,
    Prediction,
    Recording,
    Run,
    Source,
    Split,
    User,
)
from reviewapp.models.common import PROBABILITY_FIELDS
from reviewapp.training.queries.data_warnings import (
    find_same_code_recordings,
)
from reviewapp.training.queries.methods import Method

ALL_SPLITS = "all"
SPLIT_CHOICES = ("test", "dev", "train", ALL_SPLITS)


@register_job_kind(
    Job.Kind.GENERATE,
    handler="reviewapp.training.handlers.generate.run_generation",
    queue="long",
    unredacted=("subject", "split"),
)
@dataclass(frozen=True)
class GenerationArguments(JobArguments):
    run: Run
    corpus: Corpus
    split: str
    source: Source | None  # None if `run` only classifies.
    max_new_tokens: int | None


@transaction.atomic
def start_generation(
    *,
    run: Run,
    corpus: Corpus,
    split: str | None = None,
    source_name: str = "",
    max_new_tokens: int | None = None,
    actor: User | None,
    queue: bool = True,
) -> Job:
    """Start a job. `split` defaults to test, or to all recordings if `corpus` has no test split."""
    PendingImport.require_none(corpus)
    if not run.trained:
        raise InvalidStateError(_("This run has not finished training."))
    if split is None:
        split = Split.TEST if select_split_recordings(corpus.pk, Split.TEST).exists() else ALL_SPLITS
    if not (recordings := select_split_recordings(corpus.pk, split)).exists():
        raise InvalidStateError(
            _("The split “%(split)s” of the corpus %(corpus)s has no recordings.")
            % {"split": split, "corpus": corpus}
        )
    if max_new_tokens is not None and max_new_tokens < 1:
        raise InvalidInputError(
            _("max_new_tokens is %(value)d. It must be 1 or more.") % {"value": max_new_tokens}
        )
    source = get_or_create_run_source(run=run, name=source_name)
    if source and max_new_tokens and source.explanations.filter(cut=True, recording__in=recordings).exists():
        raise InvalidStateError(
            _(
                "“%(name)s” already holds cut explanations of these recordings, and they never change. "
                "Give a new source name."
            )
            % {"name": source}
        )
    arguments = GenerationArguments(run, corpus, split, source, max_new_tokens)
    return get_or_create_job(arguments, subject=f"{run} · {corpus}", actor=actor, queue=queue)


def select_split_recordings(corpus_id: int, split: str) -> QuerySet[Recording]:
    recordings = Recording.objects.filter(corpus=corpus_id)
    return recordings if split == ALL_SPLITS else recordings.filter(visit__participant__split=split)


def get_or_create_run_source(*, run: Run, name: str = "") -> Source | None:
    """Return the source for the explanations of `run`, or None if `run` only classifies."""
    if not Method.from_run(run).generates:
        return None
    return sources.get_or_create_source(name=name.strip() or f"run-{run.pk}", kind=Source.Kind.RUN, run=run)


def find_trained_on_recordings(
    run: Run, recordings: QuerySet[Recording], *, match_codes: bool = True
) -> set[int]:
    """Return the ids of `recordings` whose participant or audio is in the train or dev split of `run`.

    `match_codes` adds those with a training participant's code from another corpus. Such a match can be a
    coincidence, so it must be false if the result excludes recordings from metrics.
    """
    training_recordings = Recording.objects.filter(uses__run=run, uses__split__in=(Split.TRAIN, Split.DEV))
    same_participant = recordings.filter(
        visit__participant__in=training_recordings.values("visit__participant")
    )
    copies = Recording.objects.filter_same_audio(training_recordings).filter(pk__in=recordings)
    ids = {*same_participant.values_list("pk", flat=True), *copies.values_list("pk", flat=True)}
    return ids | find_same_code_recordings(run, recordings) if match_codes else ids


@transaction.atomic
def store_prediction(
    *,
    run: Run,
    recording: Recording,
    prediction: records.Prediction,
    reader: str,
    trained_on: bool,
    source: Source | None,
) -> None:
    """Store `prediction`. Only a failed prediction is replaced, so that published metrics do not change."""
    probability_fields = dict(
        zip(PROBABILITY_FIELDS, map((prediction.probabilities or {}).get, CLASSES), strict=True)
    )
    fields = {
        "label": prediction.label or "",
        "error": prediction.error or "",
        "reader": reader,
        "trained_on": trained_on,
        **probability_fields,
    }
    run.predictions.filter(recording=recording).exclude(error="").delete()
    Prediction.objects.get_or_create(run=run, recording=recording, defaults=fields)
    if source and prediction.explanation:
        defaults = {
            "text": remove_nul(prediction.explanation.replace("\r", "")),
            "prediction": fields["label"],
            "cut": prediction.cut,
            "contradicts": prediction.contradicts,
            "trained_on": trained_on,
        }
        Explanation.objects.get_or_create(source=source, recording=recording, defaults=defaults)
