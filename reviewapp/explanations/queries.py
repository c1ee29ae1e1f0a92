"""The fraction of each source's quotes that occur in the transcripts."""

from collections import defaultdict
from dataclasses import dataclass

from django.db.models import Count, Max

from modeling.text.quotes import QuoteFinder
from reviewapp.core.result_cache import CachedResult
from reviewapp.models import Explanation, Transcript


@dataclass
class QuoteCounts:
    explanations: int = 0
    quotes: int = 0
    found: int = 0

    @property
    def share(self) -> float | None:
        return self.found / self.quotes if self.quotes else None


def compute_quote_match_rates() -> CachedResult[dict[int, dict[str, QuoteCounts]]]:
    """Return counts by source id, then by "human" or "machine". Sources without transcripts are omitted."""
    # Explanations never change, but a transcript can be corrected.
    transcripts = Transcript.objects.order_by("pk").values_list("recording", "origin", "text")
    inputs = (list(transcripts), Explanation.objects.aggregate(Count("pk"), Max("pk")))
    return CachedResult("quotes", inputs, _count_quotes)


def _count_quotes() -> dict[int, dict[str, QuoteCounts]]:
    explanations_by_recording = defaultdict(list)
    transcribed = Explanation.objects.exclude(recording__transcript=None)
    for recording, source, text in transcribed.values_list("recording", "source", "text"):
        explanations_by_recording[recording].append((source, text))
    counts_by_source: dict[int, dict[str, QuoteCounts]] = defaultdict(
        lambda: {"human": QuoteCounts(), "machine": QuoteCounts()}
    )
    for transcript in Transcript.objects.filter(recording__in=transcribed.values("recording")).iterator():
        finder = QuoteFinder([segment["text"] for segment in transcript.segments])
        for source, text in explanations_by_recording[transcript.recording_id]:
            counts = counts_by_source[source]["machine" if transcript.is_machine_generated else "human"]
            found, quotes = finder.count_quotes(text)
            counts.explanations += 1
            counts.quotes += quotes
            counts.found += found
    return dict(counts_by_source)
