"""Read a table of predictions with one row per recording and seed."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from modeling.labels import CLASSES, parse_label
from modeling.metrics.predictions import LabeledPrediction
from modeling.normalization import fold_participant_code, normalize_participant_code
from reviewapp.core.tables.cells import (
    get_required_cell,
    is_missing,
    parse_integer,
    parse_number,
    prefix_errors_with_row,
)
from reviewapp.core.tables.reader import normalize_heading, read_strict_table
from reviewapp.corpora.importing.readers.columns import HEADINGS, TASKS

REQUIRED_COLUMNS = ("participant_id", "recording_id", "task", "seed", "label")
PROBABILITY_COLUMNS = {label: f"p_{label.lower()}" for label in CLASSES}
OPTIONAL_COLUMNS = (*PROBABILITY_COLUMNS.values(), "predicted", "method", "corpus", "visit", "trained_on")
BOOLEANS = {"": False, "0": False, "false": False, "1": True, "true": True}
# Three probabilities, each rounded to two decimals.
SUM_TOLERANCE = 0.015


@dataclass(frozen=True)
class PredictionTable:
    predictions: list[LabeledPrediction]
    ignored_columns: list[str]
    # The number of recordings that were excluded, because a row marks them as trained on.
    trained_on_count: int


def read_predictions(path: Path, classes: tuple[str, ...] = CLASSES) -> PredictionTable:
    """Read `path`, with the headings and the participant code matching of a manifest."""
    table = read_strict_table(path, required=REQUIRED_COLUMNS, optional=OPTIONAL_COLUMNS, aliases=HEADINGS)
    predictions, trained_on_keys = [], set()
    spellings = {code.casefold(): code for code in TASKS.values()}
    first_seen: dict[Hashable, tuple[int, Hashable]] = {}

    def check_consistent(row: int, key: Hashable, value: Hashable, message: str) -> None:
        """Raise `message` if an earlier row had another `value` for `key`."""
        first_row, first_value = first_seen.setdefault(key, (row, value))
        if first_value != value:
            raise InvalidInputError(message % {"row": first_row})

    duplicate_message = _("It repeats the recording and seed of row %(row)d.")
    recording_message = _("Row %(row)d gives this recording another participant, visit or label.")
    label_message = _(
        "Row %(row)d gives this participant another label. If the visits differ, add a visit column."
    )
    for row in table.rows:
        with prefix_errors_with_row(row.number):
            task = get_required_cell(row.cells, "task")
            task = TASKS.get(normalize_heading(task)) or spellings.setdefault(
                task.casefold().rstrip(".。"), task
            )
            prediction = _parse_prediction(dict.fromkeys(table.columns, "") | row.cells, task, classes)
            recording = (prediction.corpus, prediction.task, prediction.recording)
            check_consistent(
                row.number,
                ("run", recording, prediction.method, prediction.seed),
                row.number,
                duplicate_message,
            )
            check_consistent(
                row.number, ("recording", recording), prediction.recording_key, recording_message
            )
            check_consistent(
                row.number,
                ("visit", prediction.participant_key, prediction.visit),
                prediction.label,
                label_message,
            )
            if _parse_trained_on(row.cells.get("trained_on", "")):
                trained_on_keys.add(prediction.recording_key)
        predictions.append(prediction)
    independent = [
        prediction for prediction in predictions if prediction.recording_key not in trained_on_keys
    ]
    if not independent:
        raise InvalidInputError(
            _("Every recording is marked as trained_on, so there is nothing to evaluate.")
        )
    return PredictionTable(independent, table.ignored, len(trained_on_keys))


def _parse_trained_on(cell: str) -> bool:
    if cell.casefold() not in BOOLEANS:
        raise InvalidInputError(
            _("trained_on is “%(value)s”. Expected 0, 1, true or false.") % {"value": cell[:50]}
        )
    return BOOLEANS[cell.casefold()]


def _parse_prediction(cells: dict[str, str], task: str, classes: tuple[str, ...]) -> LabeledPrediction:
    label = parse_label(get_required_cell(cells, "label"))
    if label not in classes:
        raise InvalidInputError(
            _("The label %(label)s is not among the classes %(classes)s.")
            % {"label": label, "classes": ",".join(classes)}
        )
    probabilities = _parse_probabilities(cells, classes)
    predicted = None if is_missing(cells.get("predicted", "")) else parse_label(cells["predicted"])
    if probabilities and predicted not in classes:
        predicted = max(probabilities, key=probabilities.__getitem__)
    # A blank value is rejected, because it would form a separate group.
    groups = {name: get_required_cell(cells, name) if name in cells else "" for name in ("method", "corpus")}
    return LabeledPrediction(
        method=groups["method"],
        corpus=groups["corpus"],
        task=task,
        participant=fold_participant_code(get_required_cell(cells, "participant_id")),
        visit=normalize_participant_code(cells.get("visit", "")),
        recording=" ".join(get_required_cell(cells, "recording_id").split()),
        seed=parse_integer(get_required_cell(cells, "seed")),
        label=label,
        predicted=predicted,
        probabilities=probabilities,
        classes=classes,
    )


def _parse_probabilities(cells: dict[str, str], classes: tuple[str, ...]) -> dict[str, float] | None:
    probabilities = {
        label: parse_number(cells[column])
        for label, column in PROBABILITY_COLUMNS.items()
        if not is_missing(cells.get(column, ""))
    }
    if not probabilities and "predicted" in cells:
        return None
    if missing := [PROBABILITY_COLUMNS[label] for label in classes if label not in probabilities]:
        raise InvalidInputError(
            _(
                "There is no probability under %(names)s. For two classes, use --classes HC,AD. "
                "For a method without probabilities, add a column named predicted."
            )
            % {"names": ", ".join(missing)}
        )
    if (
        not all(0 <= value <= 1 for value in probabilities.values())
        or abs(sum(probabilities.values()) - 1) > SUM_TOLERANCE
    ):
        raise InvalidInputError(
            _("Probabilities must lie from 0 to 1 and sum to 1. These are %(values)s.")
            % {"values": " + ".join(f"{value:g}" for value in probabilities.values())}
        )
    if classes == CLASSES:
        return probabilities
    if not (total := sum(probabilities[label] for label in classes)):
        raise InvalidInputError(_("p_hc and p_ad are both 0, so they cannot be renormalised."))
    return {label: probabilities[label] / total for label in classes}
