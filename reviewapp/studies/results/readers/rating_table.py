"""Read a table of ratings with one row per item and rater."""

import re
from dataclasses import dataclass
from pathlib import Path

from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from modeling.normalization import fold_participant_code
from reviewapp.core.tables.cells import get_required_cell, is_missing, parse_integer, prefix_errors_with_row
from reviewapp.core.tables.reader import read_strict_table
from reviewapp.corpora.importing.readers.columns import HEADINGS

MAX_LEVELS = 101
REQUIRED_COLUMNS = ("item", "rater", "score")
PARTICIPANT_HEADINGS = [heading for heading, column in HEADINGS.items() if column == "participant_id"]


@dataclass(frozen=True)
class RatingTable:
    ratings: list[tuple[str, str, int]]
    # By item. Empty if the table names no participants.
    participants: dict[str, str]
    # Rows without a score.
    skipped: int
    ignored_columns: list[str]


def parse_scale(text: str) -> range:
    match = re.fullmatch(r"\s*(-?\d{1,4})\s*[-–~]\s*(-?\d{1,4})\s*", text)
    scale = range(int(match[1]), int(match[2]) + 1) if match else range(0)
    if not 2 <= len(scale) <= MAX_LEVELS:
        raise InvalidInputError(
            _("Give the scale as its lowest and highest score, such as 1-5, with 2 to 101 levels.")
        )
    return scale


def read_ratings(path: Path, scale: range) -> RatingTable:
    table = read_strict_table(
        path, required=REQUIRED_COLUMNS, optional=[*PARTICIPANT_HEADINGS, "participant_id"]
    )
    participant_columns = [name for name in table.columns if name not in REQUIRED_COLUMNS]
    if len(participant_columns) > 1:
        raise InvalidInputError(
            _("These columns all identify the participant: %(names)s. Keep one.")
            % {"names": ", ".join(participant_columns)}
        )
    ratings = []
    row_numbers: dict[tuple[str, str], int] = {}
    participants: dict[str, str] = {}
    for row in table.rows:
        if is_missing(row.cells.get("score", "")):
            continue
        with prefix_errors_with_row(row.number):
            item, rater = get_required_cell(row.cells, "item"), get_required_cell(row.cells, "rater")
            if (score := parse_integer(row.cells["score"])) not in scale:
                raise InvalidInputError(
                    _("The score %(score)d is outside the scale %(low)d-%(high)d. Set it with --scale.")
                    % {"score": score, "low": scale[0], "high": scale[-1]}
                )
            if (earlier := row_numbers.setdefault((item, rater), row.number)) != row.number:
                raise InvalidInputError(_("It repeats the item and rater of row %(row)d.") % {"row": earlier})
            if participant_columns:
                participant = fold_participant_code(get_required_cell(row.cells, participant_columns[0]))
                if participants.setdefault(item, participant) != participant:
                    raise InvalidInputError(_("An earlier row gives this item another participant."))
        ratings.append((item, rater, score))
    return RatingTable(ratings, participants, len(table.rows) - len(ratings), table.ignored)
