"""The train, dev and test recordings of a run."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from modeling.records import Sample
from reviewapp.corpora.services.samples import build_samples
from reviewapp.models import AuditEvent, Corpus, Recording, Run, Source, SpeechTask, Split

TRAINING_SPLITS = (Split.TRAIN, Split.DEV)
SPLITS = (*TRAINING_SPLITS, Split.TEST)
# Joins the names of subsets in `Run.data`.
SUBSET_SEPARATOR = " + "


@dataclass(frozen=True)
class CorpusSubset:
    """A corpus, or one of its tasks."""

    corpus: Corpus
    task: SpeechTask | None = None

    def __str__(self) -> str:
        return f"{self.corpus}:{self.task.code}" if self.task else str(self.corpus)

    @classmethod
    def parse(cls, text: str) -> CorpusSubset:
        """Parse `text` as NAME or NAME:TASK."""
        name, _colon, code = text.rpartition(":")
        if corpus := Corpus.objects.filter(name=text).first():
            return cls(corpus)
        if recording := Recording.objects.filter(corpus__name=name, task__code__iexact=code).first():
            return cls(recording.corpus, recording.task)
        corpus_names = ", ".join(Corpus.objects.values_list("name", flat=True)[:20]) or "—"
        raise InvalidInputError(
            _("“%(name)s” is neither a corpus nor a task in one. The corpora are: %(known)s")
            % {"name": text, "known": corpus_names}
        )

    def split_by_task(self) -> list[CorpusSubset]:
        task_ids = self.corpus.recordings.values("task")  # A join would include superseded takes.
        tasks = [self.task] if self.task else SpeechTask.objects.filter(pk__in=task_ids)
        return [CorpusSubset(self.corpus, task) for task in tasks]


def select_subset_recordings(subsets: Sequence[CorpusSubset]) -> QuerySet[Recording]:
    condition = Q(pk__in=[])
    for subset in subsets:
        condition |= Q(corpus=subset.corpus, task=subset.task) if subset.task else Q(corpus=subset.corpus)
    return Recording.objects.filter(condition)


class Dataset:
    def __init__(self, samples: Mapping[str, Mapping[Recording, Sample]], targets: Source | None) -> None:
        self.samples, self.targets = samples, targets
        self.train, self.dev, self.test = (list(samples[split].values()) for split in SPLITS)

    @classmethod
    def from_run(cls, run: Run, *, transcripts: bool) -> Dataset:
        return cls(
            {
                split: build_samples(run.get_recordings(split), run.targets, transcripts=transcripts)
                for split in SPLITS
            },
            run.targets,
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of every recording, split, transcript, label and target, except test labels and targets."""

        def get_supervision(split: str, sample: Sample) -> list:
            return [] if split == Split.TEST else [sample.label, sample.target]

        # Decoding a recording again changes the model's input, but not `sha256`, the hash of the original.
        events = AuditEvent.objects.filter(action="recording.redecoded")
        redecode_counts = Counter(events.values_list("subject", flat=True))
        rows = [
            [
                split,
                recording.pk,
                recording.sha256 + "+" * redecode_counts[f"recording:{recording.pk}"],
                sample.task,
                sample.language,
                sample.instruction,
                sample.transcript,
                *get_supervision(split, sample),
            ]
            for split, samples in self.samples.items()
            for recording, sample in samples.items()
        ]
        return hashlib.sha256(json.dumps(rows).encode()).hexdigest()
