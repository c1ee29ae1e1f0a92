"""The mapping from a table's own headings and values to the columns and values of a manifest."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TypedDict

from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from reviewapp.core.tables.reader import normalize_heading
from reviewapp.corpora.importing.readers.columns import (
    CODED,
    HEADINGS,
    RECORDING_COLUMNS,
    SOURCE_HEADINGS,
    TASKS,
    parse_line,
    parse_task,
    resolve_column,
)

IGNORED = "ignored"  # The target of a column that is not read.
EXCLUDED = "excluded"  # The target of a value whose rows are not imported.
BLANK = "blank"  # The target of a value that is read as an empty cell.
# The key in `ImportMapping.values` of each column whose values can be mapped.
VALUE_KINDS = {kind: kind for kind in ("label", "sex", "split", "language", "task")} | {"diagnosis": "label"}
DIAGNOSIS_HEADINGS = ("临床诊断", "诊断", "诊断分组", "诊断结果", "clinicaldiagnosis", "dx")


class ImportMapping(TypedDict, total=False):
    """Stored as JSON in `Corpus.import_mapping` and in the arguments of an import job."""

    columns: dict[str, str]  # Heading -> a column such as "age", "audio:AFT" or "variable:site", or IGNORED.
    values: dict[str, dict[str, str]]  # Kind -> folded cell text -> a value, EXCLUDED or BLANK.
    required_headings: list[str]  # The keys of `columns` that the table must have. Never stored on a corpus.


def fold_text(text: str) -> str:
    """Remove case, width and whitespace. Punctuation stays, because "MCI?" differs from "MCI"."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def parse_mapping(
    *, columns: Sequence[str] = (), values: Sequence[str] = (), keep_columns: Sequence[str] = ()
) -> ImportMapping:
    """Parse the SOURCE=TARGET pairs in `columns` and `values`, and the headings in `keep_columns`."""
    column_targets: dict[str, str] = {}
    value_targets: dict[str, dict[str, str]] = {}
    for heading, target in map(_split_pair, columns):
        _add_target(column_targets, heading, _parse_column_target(target))
    for heading in map(str.strip, keep_columns):
        _add_target(column_targets, heading, _parse_column_target(f"variable:{heading}"))
    for text, target in map(_split_pair, values):
        for kind, value in _parse_value_target(target).items():
            _add_target(value_targets.setdefault(kind, {}), fold_text(text), value)
    return {"columns": column_targets, "values": value_targets}


def merge_mappings(remembered: ImportMapping | None, given: ImportMapping | None) -> ImportMapping:
    """Return `remembered` updated with `given`. Only the headings of `given` must be in the table."""
    remembered, given = remembered or {}, given or {}
    old_values, new_values = remembered.get("values", {}), given.get("values", {})
    new_columns = given.get("columns", {})
    replaced = set(map(fold_text, new_columns))
    old_columns = {
        heading: target
        for heading, target in remembered.get("columns", {}).items()
        if fold_text(heading) not in replaced
    }
    return {
        "columns": old_columns | new_columns,
        "values": {
            kind: old_values.get(kind, {}) | new_values.get(kind, {}) for kind in old_values | new_values
        },
        "required_headings": list(new_columns),
    }


def get_column_target(heading: str, mapping: ImportMapping) -> str | None:
    """Return the target of `heading` in `mapping`, or None."""
    targets, key = mapping.get("columns", {}), fold_text(heading)
    matches = (target for source, target in targets.items() if fold_text(source) == key)
    return targets.get(heading) or next(matches, None)


def get_value_target(column: str, cell: str, mapping: ImportMapping) -> str | None:
    """Return the target in `mapping` of the text `cell` in `column`, or None."""
    targets = mapping.get("values", {}).get(VALUE_KINDS.get(column, ""))
    return targets.get(fold_text(cell)) if targets else None


def resolve_headings(headings: Sequence[str], mapping: ImportMapping) -> dict[str, str]:
    """Return the target of each of `headings` that `mapping` contains or that is a standard heading."""
    targets = {}
    for heading in headings:
        # The table reader appends " (2)" to a repeated heading.
        base = re.sub(r" \(\d+\)$", "", heading)
        if target := get_column_target(heading, mapping) or resolve_column(
            base if base in headings else heading
        ):
            targets[heading] = target
    diagnoses = [
        name for name in headings if name not in targets and normalize_heading(name) in DIAGNOSIS_HEADINGS
    ]
    if len(diagnoses) == 1 and not {"label", "diagnosis"} & set(targets.values()):
        targets[diagnoses[0]] = "diagnosis"
    return targets


def get_column_task(column: str) -> str:
    """Return the task code of a column such as "audio:AFT", or "". "transcript:2" continues a transcript."""
    kind, _colon, suffix = column.partition(":")
    return suffix if kind in RECORDING_COLUMNS and not (kind == "transcript" and suffix.isdecimal()) else ""


def check_targets(targets: Mapping[str, str]) -> None:
    """Raise InvalidInputError unless `targets`, a column for each heading, describes a readable table."""
    headings: dict[str, str] = {}
    for heading, column in targets.items():
        if column != IGNORED and (first := headings.setdefault(column.casefold(), heading)) != heading:
            message = _("The column %(name)s appears twice: as “%(first)s” and as “%(second)s”.")
            raise InvalidInputError(message % {"name": column, "first": first, "second": heading})
        try:
            parse_task(get_column_task(column))
            parse_line(column.partition(":")[2])
        except InvalidInputError as error:
            raise InvalidInputError(f"{heading}: {error}") from None
    kinds = {column.partition(":")[0] for column in headings}
    if not {"audio", "recording_id"} & kinds:
        raise InvalidInputError(
            _("The manifest needs a column named audio (录音文件) or recording_id (录音编号).")
        )
    if not {"participant_id", "recording_id"} & kinds:
        raise InvalidInputError(_("The manifest needs a column named participant_id (受试者编号)."))
    if any(map(get_column_task, headings)):
        per_recording = (*RECORDING_COLUMNS, *SOURCE_HEADINGS.values(), "task")
        for column, heading in headings.items():
            if column.partition(":")[0] in per_recording and not get_column_task(column):
                message = _(
                    "The table has a column per task, so it is unclear which task “%(heading)s” describes."
                )
                raise InvalidInputError(message % {"heading": heading})


def _split_pair(pair: str) -> tuple[str, str]:
    source, _equals, target = (part.strip() for part in pair.rpartition("="))
    if not (source and target):
        raise InvalidInputError(_("“%(text)s” does not have the form SOURCE=TARGET.") % {"text": pair})
    return source, target


def _add_target(targets: dict[str, str], source: str, target: str) -> None:
    if (first := targets.setdefault(source, target)) != target:
        message = _("“%(source)s” is mapped to both %(first)s and %(second)s.")
        raise InvalidInputError(message % {"source": source, "first": first, "second": target})


def _parse_column_target(target: str) -> str:
    if target.casefold() in (IGNORED, EXCLUDED):
        return IGNORED
    if parse_task(target[:30]) in TASKS.values():
        target = f"audio:{target}"
    if column := resolve_column(target):
        return column
    choices = [*dict.fromkeys(HEADINGS.values()), "audio:TASK", "explanation:NAME", "variable:NAME", IGNORED]
    message = _("“%(text)s” is not one of: %(choices)s.")
    raise InvalidInputError(message % {"text": target, "choices": ", ".join(choices)})


def _parse_value_target(target: str) -> dict[str, str]:
    """Return the parsed `target` by kind. Any text that no other kind accepts is a task code."""
    if target.casefold() in (EXCLUDED, BLANK):
        return dict.fromkeys(("label", "task"), target.casefold())
    for kind in ("label", "sex", "split", "language"):
        with suppress(InvalidInputError):
            return {kind: CODED[kind](target)}
    return {"task": parse_task(target)}
