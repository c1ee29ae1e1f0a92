"""The counts, charts and warnings of a corpus's page."""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from django.db.models import Count, F, OuterRef, QuerySet, Sum
from django.db.models.functions import Coalesce
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from modeling.figures import stacked_bars
from reviewapp.models import Corpus, Recording, SpeechTask, Split, Visit
from reviewapp.models.corpora import MEASURES, build_warning_filter

WARNINGS = {
    "silent": gettext_lazy("Silent"),
    "clipped": gettext_lazy("Clipped"),
    "short": gettext_lazy("Very short"),
    "duplicated": gettext_lazy("Duplicated"),
}
# The lower bound of each bin after the first. The MoCA and HKBC bounds include the paper's thresholds.
BIN_EDGES = {
    "age": (50, 60, 70, 80),
    "moca": (10, 18, 22, 26),
    "hkbc": (10, 17, 21, 26),
    "mmse": (10, 18, 24, 27),
}


@dataclass(frozen=True)
class CountRow:
    """The participant count and the recording count per class of one split or task."""

    subject: object
    participant_count: int
    by_class: list[int]

    @property
    def total(self) -> int:
        return sum(self.by_class)


@dataclass(frozen=True)
class Histogram:
    title: str
    bins: list[str]
    series: dict[str, list[int]]

    @property
    def svg(self) -> str:
        return stacked_bars(self.bins, self.series, _("Visits"), title=self.title)


def count_by_split(corpus: Corpus, labels: list[str]) -> list[CountRow]:
    return _count_by_column(corpus, "visit__participant__split", dict(Split.choices), labels)


def count_by_task(corpus: Corpus, labels: list[str]) -> list[CountRow]:
    return _count_by_column(corpus, "task", SpeechTask.objects.order_by("pk").in_bulk(), labels)


def build_histograms(corpus: Corpus, labels: list[str]) -> list[Histogram]:
    """Return a histogram for each measure that has at least one value."""
    visits = list(Visit.objects.filter(participant__corpus=corpus).values_list("label", *MEASURES))
    histograms = []
    for column, (name, title) in enumerate(MEASURES.items(), 1):
        edges = BIN_EDGES[name]
        counts = Counter(
            (visit[0], bisect_right(edges, visit[column])) for visit in visits if visit[column] is not None
        )
        bins = [
            f"< {edges[0]}",
            *(f"{low}–{high - 1}" for low, high in pairwise(edges)),
            f"≥ {edges[-1]}",
        ]
        series = {
            label or _("No label"): [counts[label, index] for index in range(len(bins))] for label in labels
        }
        if counts:
            histograms.append(Histogram(str(title), bins, series))
    return histograms


def count_warnings(corpus: Corpus) -> list[tuple[str, object, int]]:
    counts = corpus.recordings.aggregate(
        **{key: Count("pk", filter=build_warning_filter(key)) for key in WARNINGS}
    )
    return [(key, name, counts[key]) for key, name in WARNINGS.items() if counts[key]]


def count_cross_split_duplicates(corpus: Corpus) -> int:
    duplicates = corpus.recordings.exclude(same_as=None)
    return duplicates.exclude(visit__participant__split=F("same_as__visit__participant__split")).count()


def _count_by_column(corpus: Corpus, column: str, subjects: dict, labels: list[str]) -> list[CountRow]:
    grouped = corpus.recordings.values_list(column)
    participant_counts = dict(grouped.annotate(Count("visit__participant", distinct=True)))
    rows = corpus.recordings.values_list(column, "visit__label").annotate(Count("pk"))
    counts = {(key, label): count for key, label, count in rows}
    return [
        CountRow(subject, participant_counts[key], [counts.get((key, label), 0) for label in labels])
        for key, subject in subjects.items()
        if key in participant_counts
    ]


def select_corpora_with_totals() -> QuerySet[Corpus]:
    """Annotate each corpus through `Recording.objects`, because a join would include superseded takes."""
    recordings = Recording.objects.filter(corpus=OuterRef("pk")).values("corpus")
    totals = {
        "participant_count": Count("visit__participant", distinct=True),
        "recording_count": Count("pk"),
        "seconds": Sum("seconds"),
    }
    return Corpus.objects.annotate(
        **{
            name: Coalesce(recordings.annotate(total=total).values("total"), 0.0 if name == "seconds" else 0)
            for name, total in totals.items()
        }
    ).order_by("name")
