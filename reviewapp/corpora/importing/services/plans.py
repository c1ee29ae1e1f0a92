"""What an import will write, computed without the write lock."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Model

from reviewapp.models import (
    Corpus,
    Explanation,
    Participant,
    Recording,
    Source,
    SpeechTask,
    Transcript,
    Variable,
    VariableValue,
    Visit,
)

# Each model has foreign keys only to the preceding ones.
INSERTION_ORDER: tuple[Any, ...] = (
    SpeechTask,
    Source,
    Variable,
    Participant,
    Visit,
    VariableValue,
    Recording,
    Transcript,
    Explanation,
)


@dataclass(frozen=True)
class ValueChange:
    """A change to a stored participant, visit or recording. `old` is "" if a blank is filled in."""

    row: int | None
    column: str
    heading: str
    subject: str  # The code of the participant or recording.
    old: str
    new: str


@dataclass
class RowUpdate:
    """The update of a stored row, whose instance already has the new values."""

    participant_id: int
    # The values that the plan is based on, by attribute name. The update fails if one has changed.
    old_values: dict[str, Any] = field(default_factory=dict)
    # A filter for the recordings that no study or run may use.
    unused_filter: dict[str, int] | None = None


@dataclass
class ImportPlan:
    corpus: Corpus
    new_rows: dict[type[Model], list[Any]] = field(default_factory=lambda: defaultdict(list))
    updates: dict[Model, RowUpdate] = field(default_factory=dict)
    changes: list[ValueChange] = field(default_factory=list)
    # The old and new values for the audit trail, by the participant, visit or recording that they describe.
    audit_details: dict[Model, list[str]] = field(default_factory=lambda: defaultdict(list))
