"""Hit rate: the fraction of the reference's keywords that occur in the candidate."""

from collections.abc import Sequence

from modeling.text.keywords import LOCAL_EXTRACTOR_NAME, extract_keywords

__all__ = ["LOCAL_EXTRACTOR_NAME", "compute_hit_rate", "extract_keywords"]


def compute_hit_rate(candidate: Sequence[str], reference: Sequence[str]) -> float | None:
    """Return the recall of the keywords in `reference`, or None if `reference` is empty."""
    reference_keywords = set(reference)
    if not reference_keywords:
        return None
    return len(reference_keywords.intersection(candidate)) / len(reference_keywords)
