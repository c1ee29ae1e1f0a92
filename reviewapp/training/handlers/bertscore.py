"""BERTScore with progress reporting, for the job handlers and the `score_texts` command."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

from django.utils.translation import gettext as _


def compute_bertscores(
    pairs: Sequence[tuple[str, str]], progress: Callable[..., None], batch_size: int = 16
) -> Iterator[dict[str, float] | None]:
    """Yield `f1` and `f1_truncated` for each (candidate, reference), or None if either has no tokens."""
    if not pairs:
        return
    progress(_("Loading the BERTScore model"))
    from modeling.neural.bertscore import Scorer

    scorer = Scorer()
    for start in range(0, len(pairs), batch_size):
        progress(_("Scoring"), start, len(pairs))
        yield from (
            asdict(score) if score else None
            for score in scorer.score_pairs(pairs[start : start + batch_size])
        )
    progress(_("Scoring"), len(pairs), len(pairs))


def compute_stored_bertscores(
    pairs: Sequence[tuple[str, str]], progress: Callable[..., None]
) -> Iterator[dict[str, float]]:
    """Like `compute_bertscores`, but a text with no tokens scores 0, so that it counts in the mean."""
    return (score or {"f1": 0.0, "f1_truncated": 0.0} for score in compute_bertscores(pairs, progress))
