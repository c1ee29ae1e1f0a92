"""BERTScore and hit rate of a run's explanations against their targets."""

from collections.abc import Mapping, Sequence

from django.utils.translation import gettext as _

from modeling.llm.errors import RequestError
from modeling.metrics.hit_rate import LOCAL_EXTRACTOR_NAME
from reviewapp.jobs.runner import JobFailedError
from reviewapp.models import GenerationScore, Prediction, Run, Split
from reviewapp.providers.services.text_extraction import Progress, TextPair, compare_keywords
from reviewapp.training.services import predictions


def get_keyword_models(run: Run) -> list[str]:
    """Return the keyword models of the experiments that use `run`. "" denotes the local extractor."""
    return sorted(set(run.cells.values_list("experiment__keyword_model", flat=True))) if run.targets else []


def find_unscored_pairs(run: Run, model: str) -> dict[Prediction, TextPair]:
    """Return the explanation and target of each test prediction that has no score from `model`."""
    recordings = run.get_recordings(Split.TEST)
    texts, targets = (
        source.get_target_texts(recordings) if source else {}
        for source in (predictions.get_or_create_run_source(run=run), run.targets)
    )
    unscored = run.predictions.filter(recording__in=recordings, error="").exclude(
        scores__extractor=model or LOCAL_EXTRACTOR_NAME
    )
    # A missing explanation becomes an empty text, which scores 0 instead of being excluded.
    return {
        prediction: TextPair(
            prediction.recording, texts.get(prediction.recording_id, ""), targets[prediction.recording_id]
        )
        for prediction in unscored.select_related("recording__corpus")
        if prediction.recording_id in targets
    }


def store_scores(
    *,
    pairs: Mapping[Prediction, TextPair],
    bertscores: Sequence[Mapping[str, float]],
    model: str,
    progress: Progress,
) -> None:
    """Store a score for every pair, or none if any keyword request fails."""
    comparisons, rows = compare_keywords(pairs.values(), model=model, progress=progress), []
    for prediction, comparison, bertscore in zip(pairs, comparisons, bertscores, strict=True):
        if isinstance(comparison, RequestError):
            raise JobFailedError(
                _("Some keywords could not be extracted: %(reason)s") % {"reason": comparison}
            )
        rows.append(
            GenerationScore(
                prediction=prediction,
                extractor=comparison.extractor,
                keywords=comparison.candidate_keywords,
                target_keywords=comparison.reference_keywords,
                hit_rate=comparison.hit_rate,
                **bertscore,
            )
        )
    GenerationScore.objects.bulk_create(rows)
