"""Predictions paired with their true labels: the input of every classification metric."""

from collections.abc import Iterable
from dataclasses import dataclass

from modeling.errors import InvalidInputError
from modeling.grouping import group_by
from modeling.labels import CLASSES
from modeling.messages import _

# The paper computes its significance tests and class-wise metrics on the run with this seed.
PAPER_SEED = 42


@dataclass(frozen=True, kw_only=True)
class LabeledPrediction:
    """One run's prediction for one recording. Identifiers only have to be unique within `corpus`."""

    method: str = ""
    corpus: str = ""
    task: str = ""
    participant: str
    visit: str = ""
    recording: str
    seed: int
    label: str
    # None if the method returned no class, which counts as incorrect.
    predicted: str | None
    probabilities: dict[str, float] | None = None
    # The classes that the corpus declares.
    classes: tuple[str, ...] = CLASSES

    @property
    def correct(self) -> bool:
        return self.predicted == self.label

    @property
    def participant_key(self) -> tuple[str, str]:
        return self.corpus, self.participant

    @property
    def recording_key(self) -> tuple[str, ...]:
        """The recording's identity and true label, which are the same for every method and seed."""
        return self.corpus, self.participant, self.visit, self.task, self.recording, self.label


def split_by_seed(predictions: Iterable[LabeledPrediction]) -> dict[int, list[LabeledPrediction]]:
    """Split one method's predictions by seed, with each run sorted by `recording_key`.

    Raise InvalidInputError unless every run has exactly one prediction for each recording.
    """
    runs = group_by(sorted(predictions, key=lambda row: (row.seed, row.recording_key)), lambda row: row.seed)
    recordings = {row.recording_key: row.recording for run in runs.values() for row in run}
    for seed, run in runs.items():
        rows_by_recording = group_by(run, lambda row: row.recording_key)
        for recording_key, recording in recordings.items():
            if (count := len(rows_by_recording.get(recording_key, ()))) != 1:
                raise InvalidInputError(
                    _(
                        "Seed %(seed)d has %(count)d predictions for recording %(recording)s. "
                        "Every seed must cover the same recordings, once each."
                    )
                    % {"seed": seed, "count": count, "recording": recording}
                )
    return runs
