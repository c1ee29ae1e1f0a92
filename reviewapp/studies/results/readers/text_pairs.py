"""Read a table of candidate and reference texts."""

from dataclasses import dataclass
from pathlib import Path

from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from reviewapp.core.tables.reader import read_strict_table
from reviewapp.models.common import MAX_TEXT


@dataclass(frozen=True)
class TextPair:
    id: str
    candidate: str
    reference: str


def read_text_pairs(path: Path) -> list[TextPair]:
    pairs = []
    for row in read_strict_table(path, required=("candidate", "reference"), optional=("id",)).rows:
        pair = TextPair(
            row.cells.get("id") or str(row.number),
            row.cells.get("candidate", ""),
            row.cells.get("reference", ""),
        )
        if max(len(pair.candidate), len(pair.reference)) > MAX_TEXT:
            raise InvalidInputError(
                _("Row %(row)d has a text longer than 20,000 characters.") % {"row": row.number}
            )
        pairs.append(pair)
    return pairs
