"""The report of an import as translated tables, which the job page and the command both show."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from reviewapp.models import SpeechTask, Split
from reviewapp.models.common import Label
from reviewapp.models.corpora import MEASURES, SEXES

COLUMN_NAMES = {
    "participant_id": gettext_lazy("Participant code"),
    "visit": gettext_lazy("Visit"),
    "task": gettext_lazy("Task"),
    "audio": gettext_lazy("Audio file"),
    "label": gettext_lazy("Label"),
    "diagnosis": gettext_lazy("Clinical diagnosis"),
    **MEASURES,
    "sex": gettext_lazy("Sex"),
    "split": gettext_lazy("Split"),
    "language": gettext_lazy("Language"),
    "recording_id": gettext_lazy("Recording code"),
    "transcript": gettext_lazy("Transcript"),
    "transcript_file": gettext_lazy("Transcript file"),
    "transcript_model": gettext_lazy("Transcription model"),
}


@dataclass(frozen=True)
class PreviewTable:
    key: str
    title: str
    headings: list[str]
    rows: list[list[str]]


def build_preview_tables(report: dict[str, Any]) -> list[PreviewTable]:
    """Return the tables that have rows. The report of an older job can lack any of their keys."""
    return [table for table in _build_tables(report) if table.rows]


def _build_tables(report: dict[str, Any]) -> Iterator[PreviewTable]:
    class_counts = report.get("class_counts", {})
    yield PreviewTable(
        "classes",
        _("Classes"),
        [_("Label"), _("Visits")],
        [
            [f"{name} ({label})" if label else str(name), str(class_counts[label])]
            for label, name in [*Label.choices, ("", _("No label"))]
            if class_counts.get(label)
        ],
    )
    source_names = {
        "diagnosis": _("Clinical diagnosis"),
        "scores": _("MoCA or HKBC score"),
        "none": _("No label"),
    }
    if heading := report.get("headings", {}).get("label"):
        source_names["diagnosis"] = _("The column “%(heading)s”") % {"heading": heading}
    yield PreviewTable(
        "label-sources",
        _("Origin of the labels"),
        [_("Origin"), _("Visits")],
        [
            [source_names[source], str(count)]
            for source, count in report.get("label_sources", {}).items()
            if count
        ],
    )
    yield PreviewTable(
        "changes",
        _("Stored values that are filled in or changed"),
        [_("Row"), _("Participant or recording"), _("Column"), _("Stored value"), _("New value")],
        [
            [
                _format_cell("row", change["row"]),
                change["subject"],
                str(COLUMN_NAMES.get(change["heading"], change["heading"])),
                *(_format_cell(change["column"], change[key]) or "—" for key in ("old", "new")),
            ]
            for change in report.get("changes", [])
        ],
    )
    yield _build_first_rows(report.get("preview_rows", []))
    unused_files = [[name] for name in report.get("unused_files", [])]
    yield PreviewTable("unused-files", _("Files that no row uses"), [_("File")], unused_files)


def _build_first_rows(rows: list[dict[str, Any]]) -> PreviewTable:
    redundant = {"recording_id"} if all(row["audio"] for row in rows) else set()
    if all(row["diagnosis"] == row["label"] for row in rows):
        redundant.add("diagnosis")
    names = {"row": _("Row"), **COLUMN_NAMES}
    columns = [
        name
        for name in names
        if name not in redundant and any(row.get(name) not in (None, "") for row in rows)
    ]
    variables = list(dict.fromkeys(name for row in rows for name in row["variables"]))
    return PreviewTable(
        "first-rows",
        _("The first recordings, as they were read"),
        [str(names[column]) for column in columns] + variables,
        [
            [_format_cell(column, row[column]) for column in columns]
            + [_format_cell("", row["variables"].get(name)) for name in variables]
            for row in rows
        ],
    )


def _format_cell(column: str, value: Any) -> str:
    if value in (None, ""):
        return ""
    names: dict[str, Any] = {
        "sex": SEXES,
        "split": dict(Split.choices),
        "task": {SpeechTask.UNSPECIFIED: "—"},
    }
    return str(names.get(column, {}).get(value, value)).removesuffix(".0" if isinstance(value, float) else "")
