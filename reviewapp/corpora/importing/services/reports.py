"""The result of an import or a dry run, which is also its preview."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from django.utils.translation import gettext as _

from reviewapp.corpora.importing.readers.manifest import ImportProblem, Manifest
from reviewapp.corpora.importing.services.merging import VISIT_COLUMNS, ManifestMerge, format_value
from reviewapp.corpora.importing.services.overlap import DuplicatePair
from reviewapp.corpora.importing.services.plans import INSERTION_ORDER, ValueChange
from reviewapp.models import Explanation, Recording, SpeechTask, Transcript, Visit
from reviewapp.models.corpora import Release
from reviewapp.models.label_rules import LabelSource

PREVIEW_ROW_COUNT = 10
# The report is written to the job's row under the write lock, so its size is limited.
MAX_LIST_LENGTH = 20_000
# The lists that can contain participants' codes or values, other than `problems`.
IDENTIFYING_FIELDS = ("preview_rows", "changes", "unused_files", "pairs", "notes")


@dataclass
class ImportReport:
    participants: int = 0  # In the manifest, whether new or stored.
    recordings: int = 0
    new_recordings: int = 0
    new_transcripts: int = 0
    new_explanations: int = 0
    new_tasks: list[str] = field(default_factory=list)
    ignored_columns: list[str] = field(default_factory=list)
    headings: dict[str, str] = field(default_factory=dict)  # The sheet's heading of each column.
    needs_mapping: bool = False
    releases: list[str] = field(default_factory=list)
    preview_rows: list[dict[str, Any]] = field(default_factory=list)
    class_counts: dict[str, int] = field(default_factory=dict)  # Visits by label. "" is no label.
    label_sources: dict[str, int] = field(default_factory=dict)  # Visits by "diagnosis", "scores" or "none".
    changes: list[ValueChange] = field(default_factory=list)
    change_count: int = 0
    unused_files: list[str] = field(default_factory=list)
    pairs: list[DuplicatePair] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[ImportProblem] = field(default_factory=list)
    problem_count: int = 0
    fingerprint: str = ""
    corpus: int | None = None


def build_report(
    merge: ManifestMerge, manifest: Manifest, audio_problems: list[ImportProblem], pairs: list[DuplicatePair]
) -> ImportReport:
    plan = merge.plan
    recordings = [merge.recordings[code] for code in merge.entries if code in merge.recordings]
    visits = [visit for visit, _entry, _label in merge.listed_visits.values()]
    # The entries of a wide sheet share a row, so they can have equal problems.
    problems = list(
        dict.fromkeys(
            replace(problem, heading=problem.heading or manifest.headings.get(problem.column, ""))
            for problem in (*manifest.problems, *audio_problems, *merge.problems)
        )
    )
    counts_by_note = {
        _("Recordings with no label: %(count)d. A later import can add them."): sum(
            not recording.visit.label for recording in recordings
        ),
        _("Corrected transcripts that differ from the manifest and are kept: %(count)d."): (
            merge.preserved_correction_count
        ),
        _("Further changes that are not listed: %(count)d."): len(plan.changes) - MAX_LIST_LENGTH,
        _("Further problems that are not listed: %(count)d."): len(problems) - MAX_LIST_LENGTH,
    }
    return ImportReport(
        participants=len({visit.participant.code for visit in visits}),
        recordings=len(recordings),
        new_recordings=len(plan.new_rows[Recording]),
        new_transcripts=sum(
            isinstance(row, Transcript) for row in (*plan.new_rows[Transcript], *plan.updates)
        ),
        new_explanations=len(plan.new_rows[Explanation]),
        new_tasks=[task.code for task in plan.new_rows[SpeechTask]],
        ignored_columns=manifest.ignored_columns,
        headings=manifest.headings,
        needs_mapping=manifest.needs_mapping,
        releases=sorted({str(Release(entry.release).label) for entry in manifest.entries if entry.release}),
        preview_rows=[_describe_recording(merge, row) for row in islice(recordings, PREVIEW_ROW_COUNT)],
        class_counts=dict(Counter(visit.label for visit in visits)),
        label_sources=dict(Counter(_get_label_source(merge, visit) for visit in visits)),
        changes=sorted(plan.changes, key=lambda change: change.row or 0)[:MAX_LIST_LENGTH],
        change_count=len(plan.changes),
        unused_files=manifest.unused_files,
        pairs=pairs,
        notes=manifest.notes
        + merge.notes
        + [note % {"count": count} for note, count in counts_by_note.items() if count > 0],
        problems=sorted(problems, key=lambda problem: problem.row or 0)[:MAX_LIST_LENGTH],
        problem_count=len(problems),
        fingerprint=_compute_fingerprint(merge, pairs),
    )


def _get_label_source(merge: ManifestMerge, visit: Visit) -> str:
    if not visit.label:
        return "none"
    is_diagnosis = visit.label == visit.diagnosis and merge.rule.source != LabelSource.SCORES
    return "diagnosis" if is_diagnosis else "scores"


def _describe_recording(merge: ManifestMerge, recording: Recording) -> dict[str, Any]:
    visit = recording.visit
    return {
        "row": merge.entries[recording.code].row,
        "participant_id": visit.participant.code,
        "visit": visit.code,
        "task": recording.task.code,
        "recording_id": recording.code,
        "audio": recording.imported_path,
        "label_source": _get_label_source(merge, visit),
        **{name: getattr(visit, name) for name in ("label", "diagnosis", *VISIT_COLUMNS)},
        "split": visit.participant.split,
        "variables": {name: format_value(value) for name, value in merge.get_variables(visit).items()},
    }


def _compute_fingerprint(merge: ManifestMerge, pairs: list[DuplicatePair]) -> str:
    """Return a hash of the manifest as it was read and of its effect on the corpus."""
    plan, digest = merge.plan, hashlib.sha256()
    row_counts = [len(plan.new_rows[model]) for model in INSERTION_ORDER]
    labels = [visit.label for visit, _entry, _label in merge.listed_visits.values()]
    old_values = [update.old_values for update in plan.updates.values()]
    for part in (plan.corpus.classes, merge.rule.source, row_counts, labels):
        digest.update(str(part).encode())
    for item in (*merge.entries.values(), *plan.changes, *old_values, *pairs):
        digest.update(repr(item).encode(errors="backslashreplace"))
    return digest.hexdigest()
