"""Demographics and scores by class, as in the paper's Figure 2."""

import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from reviewapp.models import Corpus, Visit
from reviewapp.models.corpora import MEASURES


@dataclass(frozen=True)
class DescriptiveStatistics:
    n: int
    mean: float | None
    sd: float | None


@dataclass(frozen=True)
class ClassProfile:
    """Statistics of the visits that have `label`. A participant can have visits in several classes."""

    label: str
    visit_count: int
    sex_counts: Counter[str]
    measures: dict[str, DescriptiveStatistics]


def compute_class_profiles(corpus: Corpus) -> list[ClassProfile]:
    """Return a profile for each class, and one with an empty label if any visit is unlabelled."""
    visits_by_label: dict[str, list] = {label: [] for label in corpus.labels}
    for visit in Visit.objects.filter(participant__corpus=corpus).values("label", "sex", *MEASURES):
        visits_by_label.setdefault(visit["label"], []).append(visit)
    return [
        ClassProfile(
            label,
            len(visits),
            Counter(visit["sex"] for visit in visits),
            {name: compute_statistics(visit[name] for visit in visits) for name in MEASURES},
        )
        for label, visits in visits_by_label.items()
    ]


def compute_statistics(values: Iterable[float | None]) -> DescriptiveStatistics:
    """Return the count, mean and sample standard deviation of the `values` that are not None."""
    numbers = [value for value in values if value is not None]
    mean = statistics.fmean(numbers) if numbers else None
    return DescriptiveStatistics(len(numbers), mean, statistics.stdev(numbers) if len(numbers) > 1 else None)
