"""Data classes for the inputs, outputs and progress of a model."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from modeling.errors import InvalidInputError, UserFacingError
from modeling.labels import CLASSES
from modeling.messages import _
from modeling.storage import hash_file


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One recording. `id` and `participant` must be unique across all corpora of a run."""

    id: str
    participant: str
    audio: Path
    task: str = ""
    language: str = "zh"
    # The classes that the recording's corpus declares.
    classes: tuple[str, ...] = CLASSES
    label: str | None = None
    # The target explanation of the generation loss.
    target: str | None = None
    # The participant's instruction, for a task other than the paper's four.
    instruction: str | None = None
    # Used only by the baselines. Empty for a recording without speech.
    transcript: str | None = None
    # The directory that caches the recording's audio features. If None, they stay in memory.
    cache: Path | None = None

    def hash_audio(self) -> str:
        try:
            return hash_file(self.audio)
        except OSError as error:
            raise InvalidInputError(_("The audio file cannot be read.")) from error


@dataclass(frozen=True)
class Prediction:
    id: str
    # None for a generation-only run, which has no classification head.
    probabilities: dict[str, float] | None = None
    # For a generation-only run, the category stated in the explanation, if any.
    label: str | None = None
    explanation: str | None = None
    # The explanation was truncated at the token limit or at a repetition loop.
    cut: bool = False
    # The explanation states a category other than `label`.
    contradicts: bool = False
    # Set if the recording could not be processed. All other fields except `id` are then empty.
    error: str | None = None


@dataclass(frozen=True)
class Epoch:
    """Metrics of one epoch. Losses are means over recordings. A metric that the objective lacks is None."""

    number: int
    train_loss: float
    dev_loss: float
    dev_accuracy: float | None
    dev_classification_loss: float | None
    dev_generation_loss: float | None


@dataclass(frozen=True)
class Progress:
    """`step` and `total` count optimiser steps in "training" and "evaluating", and otherwise recordings."""

    stage: Literal["features", "loading", "training", "evaluating", "predicting"]
    step: int = 0
    total: int = 0
    # The loss of the latest step.
    loss: float | None = None
    # All completed epochs, including those before a resume.
    history: tuple[Epoch, ...] = ()


def compute_fingerprint(samples: Iterable[Sample], *, include_audio: bool = True) -> str:
    """Return the SHA-256 digest of the training inputs, independent of sample order and file paths."""
    rows = []
    for sample in samples:
        try:
            audio_hash = sample.hash_audio() if include_audio else None
        except InvalidInputError as error:
            raise add_sample_context(sample, error) from error
        row = [sample.id, sample.participant, audio_hash, sample.task, sample.language, sample.classes]
        transcript = [] if sample.transcript is None else [sample.transcript]
        rows.append(json.dumps([*row, sample.label, sample.target, sample.instruction, *transcript]))
    return hashlib.sha256("\n".join(sorted(rows)).encode()).hexdigest()


def add_sample_context(sample: Sample, error: UserFacingError) -> InvalidInputError:
    """Return an error whose message is that of `error`, prefixed with `sample.id`."""
    return InvalidInputError(_("Recording %(id)s: %(reason)s") % {"id": sample.id, "reason": error})
