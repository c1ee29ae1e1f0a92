"""The type and description of each export column, in every site language."""

from typing import Any

from django.conf import settings
from django.utils import translation
from django.utils.translation import gettext_lazy as _

from reviewapp.models import Criterion, Study
from reviewapp.studies.results.queries.exports import AFTER_SCORES, BEFORE_SCORES

COLUMNS: dict[str, tuple[str, Any]] = {
    "study": ("text", _("The study's name.")),
    "corpus": ("text", _("The corpus's name.")),
    "participant_id": ("text", _("The participant's code, unique within the corpus.")),
    "recording_id": ("text", _("The recording's code, unique within the corpus.")),
    "task": ("text", _("The speech task's code.")),
    "rater": ("text", _("The rater's user name.")),
    "source": ("text", _("What wrote the explanation.")),
    "label": ("text", _("The true label: HC, MCI or AD. Blank if unknown.")),
    "prediction": ("text", _("The category that the source stated. Blank if it stated none.")),
    "correct": ("boolean", _("Whether the stated category is the true label. Blank if either is missing.")),
    "original": ("text", _("The explanation that was rated.")),
    "revision": ("text", _("The text as the rater left it. Blank if flagged or not revisable.")),
    "revised": ("boolean", _("Whether the rater changed the text.")),
    "bertscore_f1": ("number", _("BERTScore F1 of the original against the revision. 1 if unchanged.")),
    "hit_rate": ("number", _("The share of the revision's keywords that the original has. 1 if unchanged.")),
    "flag": ("text", _("Why the rater could not rate it. Such a row has no scores.")),
    "seconds": ("number", _("Time on screen: of this source if blinded, or else of the whole case.")),
    "submitted_at": ("time", _("When the answer that counts was submitted, in ISO 8601.")),
    "bertscore_f1_truncated": ("number", _("BERTScore F1, first 510 tokens only")),
    "keyword_extractor": ("text", _("What extracted the keywords for the hit rate.")),
    "cut": ("boolean", _("Whether generation stopped at the token limit.")),
    "contradicts": ("boolean", _("Whether the text argues for another category than the stated one.")),
    "trained_on": ("boolean", _("Whether the model was trained on this participant.")),
    "demo": ("boolean", _("Whether the rating was invented for the demo.")),
    "blinded": ("boolean", _("Whether sources were unnamed and shown one at a time.")),
    "position": (
        "integer",
        _("The source's position in the order shown, from 1. Blank if a flag came before it."),
    ),
    "saw_label": ("boolean", _("Whether the source saw the true label. Unknown counts as yes.")),
    "quote_links": ("boolean", _("Whether the study linked quotes to the transcript.")),
    "played": ("number", _("The share of the recording that the rater played for this case, from 0 to 1.")),
    "unsupported": (
        "text",
        _("The passages that the rater marked as unsupported, separated by line breaks."),
    ),
    "unsupported_spans": ("text", _("Their offsets in the original as [start,end), in characters from 0.")),
    "flag_scope": (
        "text",
        _(
            "What the flag excludes: recording (all of this rater's scores for the case), explanation (this "
            "row), or remaining (the flagged page and later pages; a flag stored without a scope)."
        ),
    ),
}


def build_dictionary_table(study: Study) -> tuple[list[str], list[list[str]]]:
    definitions = [
        *((column, *COLUMNS[column]) for column in BEFORE_SCORES),
        *((criterion.key, "integer", criterion) for criterion in study.criteria.all()),
        *((column, *COLUMNS[column]) for column in AFTER_SCORES),
    ]
    rows = [[column, kind] for column, kind, _meaning in definitions]
    for language, _name in settings.LANGUAGES:
        with translation.override(language):
            for row, (_column, _kind, meaning) in zip(rows, definitions, strict=True):
                row.append(_format_rubric(meaning) if isinstance(meaning, Criterion) else str(meaning))
    return ["column", "type", *(f"meaning_{language[:2]}" for language, _name in settings.LANGUAGES)], rows


def _format_rubric(criterion: Criterion) -> str:
    levels = (f"{score} = {words}" for score, words in enumerate(criterion.levels, 1))
    return "\n".join((str(criterion), criterion.question, *levels))
