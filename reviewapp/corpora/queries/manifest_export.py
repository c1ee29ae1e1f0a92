"""Export a corpus as a manifest that the importer accepts."""

import re
from collections.abc import Iterator
from itertools import batched
from typing import Any

from django.conf import settings
from django.db.models import Case, F, Q, When
from django.db.models.functions import Length

from reviewapp.core.tables.writers import Cell
from reviewapp.models import Corpus, Explanation, PendingImport, Recording, Source, Transcript, VariableValue
from reviewapp.models.common import MAX_TEXT
from reviewapp.models.corpora import VISIT_FIELDS

BATCH_SIZE = 500
FIELDS = {
    "participant_id": "visit__participant__code",
    "audio": "imported_path",
    "visit": "visit__code",
    "task": "task__code",
    "recording_id": "code",
    "language": "language",
    **{name: f"visit__{name}" for name in VISIT_FIELDS},
    "split": "visit__participant__split",
    "transcript": "transcript__text",
}
AUDIO_INDEX = list(FIELDS).index("audio")
TRANSCRIPT_INDEX = list(FIELDS).index("transcript")
LAST_BOUNDARY = re.compile(r".*\S(?=\S)", re.DOTALL)


def build_manifest_table(corpus: Corpus) -> tuple[list[str], Iterator[list[Cell]]]:
    PendingImport.require_none(corpus)
    recordings = corpus.recordings.order_by("pk")
    fields: dict[str, Any] = dict(FIELDS)
    # Without transcript_model, a re-import would store machine transcripts as human transcripts.
    is_machine = Q(transcript__origin=Transcript.Origin.MACHINE)
    if recordings.filter(is_machine).exists():
        fields["transcript_model"] = Case(When(is_machine, then="transcript__model"))
    # Without diagnosis, a re-import stores each label as the clinical diagnosis.
    if recordings.exclude(visit__diagnosis=F("visit__label")).exists():
        fields["diagnosis"] = "visit__diagnosis"
    long_texts = recordings.alias(length=Length("transcript__text")).filter(length__gt=MAX_TEXT)
    part_count = max(
        (len(_split_text(text)) for text in long_texts.values_list("transcript__text", flat=True).iterator()),
        default=1,
    )
    variables = list(corpus.variables.all())
    sources = list(Source.objects.filter(pk__in=recordings.values("explanations__source")))
    columns = [
        *fields,
        *(f"transcript:{number}" for number in range(2, part_count + 1)),
        *(f"variable:{variable}" for variable in variables),
        *(f"{kind}:{source}" for source in sources for kind in ("explanation", "prediction")),
    ]

    def generate_rows() -> Iterator[list[Cell]]:
        for ids in batched(list(recordings.values_list("pk", flat=True)), BATCH_SIZE, strict=False):
            batch = Recording.objects.filter(pk__in=ids).order_by("pk")
            explanation_rows = Explanation.objects.filter(recording__in=ids).values_list(
                "recording", "source", "text", "prediction"
            )
            explanation_cells = {row[:2]: row[2:] for row in explanation_rows}
            value_rows = VariableValue.objects.filter(visit__in=batch.values("visit")).values_list(
                "visit", "variable", "number", "date", "text"
            )
            variable_cells = {
                (visit_id, variable_id): str(date) if date else text or number
                for visit_id, variable_id, number, date, text in (value_rows if variables else ())
            }
            for pk, public_id, visit_id, *cells in batch.values_list(
                "pk", "public_id", "visit", *fields.values()
            ):
                if not cells[AUDIO_INDEX]:  # A collected recording exists only under MEDIA_ROOT.
                    path = Recording(public_id=public_id).original
                    cells[AUDIO_INDEX] = path.relative_to(settings.MEDIA_ROOT).as_posix()
                if part_count > 1:
                    parts = _split_text(cells[TRANSCRIPT_INDEX] or "") + [""] * part_count
                    cells[TRANSCRIPT_INDEX] = parts[0]
                    # The last cell takes the remainder, in case the text grew during the export.
                    cells += [*parts[1 : part_count - 1], "".join(parts[part_count - 1 :])]
                cells += [variable_cells.get((visit_id, variable.pk)) for variable in variables]
                for source in sources:
                    cells += explanation_cells.get((pk, source.pk), ("", ""))
                yield [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells]

    return columns, generate_rows()


def _split_text(text: str) -> list[str]:
    """Split `text` into cells of at most MAX_TEXT characters, away from whitespace, which readers strip."""
    parts = []
    while len(text) > MAX_TEXT:
        match = LAST_BOUNDARY.match(text, endpos=MAX_TEXT + 1)
        length = match.end() if match else MAX_TEXT
        parts.append(text[:length])
        text = text[length:]
    return [*parts, text]
