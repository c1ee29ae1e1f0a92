"""The character error rate of speech recognition."""

import unicodedata
from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from modeling.transcripts import convert_to_simplified


def compute_character_error_rate(references: Sequence[str], hypotheses: Sequence[str]) -> float:
    """Return total edits divided by total reference characters.

    Case, whitespace, punctuation and the choice of Traditional or Simplified characters are ignored.
    """
    pairs = list(zip(map(_normalize_text, references), map(_normalize_text, hypotheses), strict=True))
    edit_count = sum(Levenshtein.distance(*pair) for pair in pairs)
    return edit_count / sum(len(reference) for reference, _hypothesis in pairs)


def _normalize_text(text: str) -> str:
    return "".join(filter(str.isalnum, convert_to_simplified(unicodedata.normalize("NFKC", text)).casefold()))
