"""Merge a manifest with a corpus in memory. The result is a plan and a list of problems."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from django.db.models import Model
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from modeling.normalization import fold_participant_code
from reviewapp.audit.blocklist import Blocklist
from reviewapp.corpora.importing.readers.manifest import ImportProblem, Manifest, ManifestEntry
from reviewapp.corpora.importing.services import variable_values
from reviewapp.corpora.importing.services.plans import ImportPlan, RowUpdate, ValueChange
from reviewapp.corpora.importing.staging import StagedAudio
from reviewapp.models import (
    Corpus,
    Explanation,
    Participant,
    Recording,
    Source,
    SpeechTask,
    Split,
    Transcript,
    Variable,
    VariableValue,
    Visit,
)
from reviewapp.models.label_rules import LabelSource

VISIT_COLUMNS = ("moca", "hkbc", "mmse", "age", "sex")
MAX_EXCERPT_LENGTH = 200


class ManifestMerge:
    """A blank cell changes nothing, and a blank value is filled in. Only `update` changes a stored value."""

    def __init__(
        self,
        corpus: Corpus,
        manifest: Manifest,
        staged: Mapping[str, StagedAudio],
        *,
        update: bool,
        allow_scores: bool,
    ) -> None:
        self.corpus, self.staged, self.update = corpus, staged, update
        self.plan, self.blocklist = ImportPlan(corpus), Blocklist()
        self.problems: list[ImportProblem] = []
        self.notes: list[str] = []
        self.rule = corpus.label_rule
        if not allow_scores and self.rule.source == LabelSource.DIAGNOSIS_OR_SCORES:
            self.rule = replace(self.rule, source=LabelSource.DIAGNOSIS)
        # An export has both columns. In any other manifest, `label` is the clinical diagnosis.
        self.diagnosis_column = "diagnosis" if "diagnosis" in manifest.headings else "label"
        self.entries: dict[str, ManifestEntry] = {}  # The first entry of each recording code.
        self.preserved_correction_count = 0
        # These are keyed by `id(row)`, because an unsaved row is not hashable.
        self.value_origins: dict[tuple[int, str], ManifestEntry] = {}
        self.listed_visits: dict[int, tuple[Visit, ManifestEntry, str]] = {}
        self.visit_values: dict[int, dict[str, VariableValue]] = defaultdict(dict)
        self._load_stored_rows()
        self._add_variables(manifest)
        for entry in manifest.entries:
            self._merge_entry(entry)
        for visit, entry, previous_label in self.listed_visits.values():
            self._derive_label(visit, entry, previous_label)
        if update and not (self.problems or manifest.problems):  # A rejected cell is not a blank cell.
            self._report_blank_cells()

    def get_variables(self, visit: Visit) -> dict[str, Any]:
        return {name: row.value for name, row in self.visit_values.get(id(visit), {}).items()}

    def _load_stored_rows(self) -> None:
        corpus_id = self.corpus.pk or 0
        tasks, sources = SpeechTask.objects.in_bulk(), Source.objects.in_bulk()
        variables = Variable.objects.filter(corpus=corpus_id).in_bulk()
        participants = Participant.objects.filter(corpus=corpus_id).in_bulk()
        visits = Visit.objects.filter(participant__corpus=corpus_id).in_bulk()
        recordings = Recording.objects.filter(corpus=corpus_id).defer("peaks", "contour", "pauses").in_bulk()
        for participant in participants.values():
            participant.corpus = self.corpus
        for visit in visits.values():
            visit.participant = participants[visit.participant_id]
        for recording in recordings.values():
            recording.visit, recording.task = visits[recording.visit_id], tasks[recording.task_id]
        for row in VariableValue.objects.filter(variable__corpus=corpus_id):
            self.visit_values[id(visits[row.visit_id])][variables[row.variable_id].name] = row
        self.tasks = {task.code: task for task in tasks.values()}
        self.sources = {source.name.casefold(): source for source in sources.values()}
        self.variables = {variable.name: variable for variable in variables.values()}
        self.participants = {fold_participant_code(row.code): row for row in participants.values()}
        self.visits = {(visit.participant.code, visit.code): visit for visit in visits.values()}
        self.recordings = {recording.code: recording for recording in recordings.values()}
        # This includes superseded takes, which the default manager omits.
        self.reserved_codes = set(
            Recording._base_manager.filter(corpus=corpus_id).values_list("code", flat=True)
        )
        transcripts = Transcript.objects.filter(recording__corpus=corpus_id).defer("segments")
        self.transcripts = {row.recording_id: row for row in transcripts}
        self.explanations = {
            (row.recording_id, row.source_id): row
            for row in Explanation.objects.filter(recording__corpus=corpus_id)
        }

    @cached_property
    def used_ids(self) -> dict[str, set[int]]:
        """The recordings and participants that a study or a run uses, by lookup from Recording."""
        recordings = Recording.objects.filter(corpus=self.corpus).filter_in_use()
        return {name: set(recordings.values_list(name, flat=True)) for name in ("pk", "visit__participant")}

    def _add_variables(self, manifest: Manifest) -> None:
        cells_by_name = defaultdict(set)
        for entry in manifest.entries:
            for name, cell in entry.variables.items():
                cells_by_name[name].add(cell)
        for name, cells in cells_by_name.items():
            kind = variable_values.infer_kind(cells)
            if name not in self.variables and (outlier := variable_values.find_type_outlier(cells)):
                message = _(
                    "The variable %(name)s is stored as text, not as numbers or dates, "
                    "because of the value “%(text)s”."
                )
                self.notes.append(message % {"name": name, "text": outlier[:50]})
            self._get_or_add(self.variables, name, Variable, corpus=self.corpus, name=name, kind=kind)

    def _merge_entry(self, entry: ManifestEntry) -> None:
        if (first_entry := self.entries.setdefault(entry.code, entry)) is not entry:
            message = _("The recording %(code)s is already on row %(row)s. Each needs its own recording_id.")
            row_number = first_entry.row or "-"
            self._add_problem(entry, "recording_id", message % {"code": entry.code, "row": row_number})
        elif recording := self.recordings.get(entry.code) or self._add_recording(entry):
            self._merge_recording(entry, recording)
            self._merge_visit(entry, recording.visit)
            self._merge_transcript(entry, recording)
            self._merge_explanations(entry, recording)

    def _add_recording(self, entry: ManifestEntry) -> Recording | None:
        values = entry.values
        if entry.code in self.reserved_codes:
            message = _("The recording_id %(code)s belongs to a superseded take. Use another one.")
            self._add_problem(entry, "recording_id", message % {"code": entry.code})
            return None
        if not (values.get("participant_id") and values.get("audio")):
            for column in sorted({"participant_id", "audio"} - set(values)):
                message = _("%(code)s is not in this corpus yet, so it needs a value for %(column)s.")
                self._add_problem(
                    entry, column, message % {"code": entry.code, "column": entry.get_heading(column)}
                )
            return None
        code, visit_code = values["participant_id"], values.get("visit") or ""
        participant = self._get_or_add(
            self.participants, fold_participant_code(code), Participant, corpus=self.corpus, code=code
        )
        self.value_origins.setdefault((id(participant), "code"), entry)
        if not participant.pk and (
            error := self.blocklist.get_error(corpus_name=self.corpus.name, code=code)
        ):
            self._add_problem(entry, "participant_id", error)
        elif entry.code in self.staged and (
            error := self.blocklist.get_error(sha256=self.staged[entry.code].sha256)
        ):
            self._add_problem(entry, "audio", error)
        return self._get_or_add(
            self.recordings,
            entry.code,
            Recording,
            corpus=self.corpus,
            visit=self._get_or_add(
                self.visits, (participant.code, visit_code), Visit, participant=participant, code=visit_code
            ),
            task=self._get_or_add_task(values.get("task") or SpeechTask.UNSPECIFIED),
            code=entry.code,
            language=values.get("language") or "zh",
            imported_path=values["audio"],
            release=entry.release,
        )

    def _merge_recording(self, entry: ManifestEntry, recording: Recording) -> None:
        participant = recording.visit.participant
        current_values = {
            "participant_id": participant.code,
            "visit": recording.visit.code,
            "task": recording.task.code,
            "language": recording.language,
        }
        for column, old in current_values.items():
            if not (new := entry.values.get(column)) or new == old:
                continue
            conflict = _describe_conflict(column, recording.code, old, new)
            if column in ("participant_id", "visit"):
                origin = None if participant.pk else self.value_origins[id(participant), "code"]
                self._add_problem(entry, column, conflict, origin)
            elif self._allow_change(entry, column, conflict, unused_filter := {"pk": recording.pk}):
                self._plan_update(recording, participant, ("task_id", "language"), unused_filter)
                self._record_change(entry, column, recording, old, new)
                setattr(recording, column, self._get_or_add_task(new) if column == "task" else new)

    def _merge_visit(self, entry: ManifestEntry, visit: Visit) -> None:
        participant, values = visit.participant, entry.values
        if id(visit) not in self.listed_visits:
            self.listed_visits[id(visit)] = (visit, entry, self._apply_rule(visit) if visit.pk else "")
        if not (participant.drawn_for_dev and values.get("split") == Split.TRAIN):
            self._merge_value(entry, "split", participant, participant, "split", values.get("split"))
        for column in VISIT_COLUMNS:
            self._merge_value(entry, column, visit, visit, column, values.get(column))
        column = self.diagnosis_column
        self._merge_value(entry, column, visit, visit, "diagnosis", values.get(column) or None)
        if column != "label":
            self._merge_value(entry, "label", visit, visit, "label", values.get("label"))
        if (column != "label" or self.rule.source != LabelSource.SCORES) and (
            error := self.corpus.get_label_error(values.get("label"))
        ):
            self._add_problem(entry, "label", error)
        for name, cell in entry.variables.items():
            column, variable = f"variable:{name}", self.variables[name]
            try:
                value = variable_values.parse_value(variable, cell)
            except InvalidInputError as parse_error:
                self._add_problem(entry, column, str(parse_error))
                continue
            row = self._get_or_add(
                self.visit_values[id(visit)], name, VariableValue, variable=variable, visit=visit
            )
            self._merge_value(entry, column, visit, row, variable.value_field, value)

    def _report_blank_cells(self) -> None:
        """Add a note for each visit column in which a blank cell leaves a stored value unchanged."""
        rows_by_heading = defaultdict(list)
        for visit, entry, _label in self.listed_visits.values():
            fields: dict[str, tuple[Model, str]] = {column: (visit, column) for column in VISIT_COLUMNS}
            fields[self.diagnosis_column] = (visit, "diagnosis")
            for name, value in self.visit_values.get(id(visit), {}).items():
                fields[f"variable:{name}"] = (value, self.variables[name].value_field)
            for column, (row, name) in fields.items():
                is_blank = column in entry.headings and (id(row), name) not in self.value_origins
                if is_blank and getattr(row, name) not in (None, ""):
                    rows_by_heading[entry.headings[column]].append(str(entry.row))
        message = _("Blank cells in “%(heading)s” do not erase the stored values. Rows: %(rows)s.")
        for heading, rows in rows_by_heading.items():
            self.notes.append(message % {"heading": heading, "rows": ", ".join(rows)})

    def _apply_rule(self, visit: Visit) -> str:
        education = self.visit_values.get(id(visit), {}).get(self.rule.education_variable)
        score_class = self.rule.classify_scores(
            visit.moca, visit.hkbc, education.number if education else None
        )
        return self.rule.select_label(visit.diagnosis, score_class)

    def _derive_label(self, visit: Visit, entry: ManifestEntry, previous_label: str) -> None:
        """Set the label by the corpus's rule. `previous_label` is the rule's result before the merge."""
        label, origin = self._apply_rule(visit), self.value_origins.get((id(visit), "diagnosis"))
        if not label or (id(visit), "label") in self.value_origins or entry.values.get("label", "") is None:
            return
        is_diagnosed = origin is not None and self.rule.source != LabelSource.SCORES
        if is_diagnosed or not visit.label or label != previous_label:
            if not (is_diagnosed and self.diagnosis_column == "label") and (
                error := self.corpus.get_label_error(label)
            ):
                self._add_problem(entry, "label", error)
            self._merge_value(origin or entry, "label", visit, visit, "label", label)

    def _merge_value(
        self, entry: ManifestEntry, column: str, subject: Participant | Visit, row: Model, name: str, new: Any
    ) -> None:
        """Set the field `name` of `row`, which is `subject` or one of its variable values."""
        if new is None:
            return
        old = getattr(row, name)
        origin = self.value_origins.setdefault((id(row), name), entry)
        if new == old:
            return
        participant = subject.participant if isinstance(subject, Visit) else subject
        unused_filter = None
        if old not in (None, ""):
            conflict = _describe_conflict(column, participant.code, old, new)
            if origin is not entry:
                return self._add_problem(entry, column, conflict, origin)
            unused_filter = {"visit__participant": participant.pk} if name == "split" else None
            if not self._allow_change(entry, column, conflict, unused_filter):
                del self.value_origins[id(row), name]
                return
        if row.pk:
            field_names: dict[type, tuple[str, ...]] = {
                Participant: ("split", "drawn_for_dev"),
                Visit: ("label", "diagnosis", *VISIT_COLUMNS),
            }
            self._plan_update(row, participant, field_names.get(type(row), (name,)), unused_filter)
        if subject.pk:
            is_free_text = (
                name == "text" and self.variables[column.partition(":")[2]].kind == Variable.Kind.TEXT
            )
            self._record_change(
                entry,
                "diagnosis" if name == "diagnosis" else column,
                subject,
                old,
                new,
                is_free_text=is_free_text,
            )
        setattr(row, name, new)
        if isinstance(row, Participant):
            row.drawn_for_dev = False

    def _merge_transcript(self, entry: ManifestEntry, recording: Recording) -> None:
        parsed, stored = entry.values.get("transcript"), self.transcripts.get(recording.pk)
        if not parsed or (stored and stored.text == parsed.text):
            return
        model = entry.values.get("transcript_model") or ""
        fields = Transcript.build_fields(
            parsed, Transcript.Origin.MACHINE if model else Transcript.Origin.IMPORTED, model
        )
        old_text = stored.text if stored else ""
        if stored is None:
            self.plan.new_rows[Transcript].append(Transcript(recording=recording, **fields))
        elif stored.origin == Transcript.Origin.CORRECTED:
            self.preserved_correction_count += 1
            return
        elif (stored.is_machine_generated and not model) or self._allow_change(
            entry, "transcript", _("This recording already has a different transcript.")
        ):
            self._plan_update(stored, recording.visit.participant, tuple(fields))
            vars(stored).update(fields)
        else:
            return
        if recording.pk:
            self._record_change(entry, "transcript", recording, old_text, parsed.text, is_free_text=True)

    def _merge_explanations(self, entry: ManifestEntry, recording: Recording) -> None:
        predictions = {name.casefold(): label for name, label in entry.predictions.items()}
        texts = {name.casefold(): text for name, text in entry.explanations.items()}
        for name in entry.explanations | entry.predictions:
            key = name.casefold()
            text, prediction = texts.pop(key, None), predictions.pop(key, None)
            source = self.sources.get(key)
            if source and (stored := self.explanations.get((recording.pk, source.pk))):
                stored.source, stored.recording = source, recording
                self._update_explanation(entry, f"explanation:{name}", stored, "text", text)
                self._update_explanation(entry, f"prediction:{name}", stored, "prediction", prediction)
            elif text:
                source = self._get_or_add(self.sources, key, Source, name=name)
                self._add_explanation(
                    entry,
                    Explanation(source=source, recording=recording, text=text, prediction=prediction or ""),
                )
            elif prediction and "explanation" not in entry.values:
                self._add_problem(
                    entry, f"explanation:{name}", _("There is a prediction but no explanation.")
                )

    def _update_explanation(
        self, entry: ManifestEntry, column: str, stored: Explanation, name: str, new: str | None
    ) -> None:
        if not new or new == (old := getattr(stored, name)):
            return
        recording = stored.recording
        conflict = _("A different explanation is stored. Import the new version under a new source name.")
        if stored.source.kind != Source.Kind.IMPORT:
            self._add_problem(entry, column, conflict)
        elif self._allow_change(entry, column, conflict, unused_filter := {"pk": recording.pk}):
            self._plan_update(stored, recording.visit.participant, ("text", "prediction"), unused_filter)
            self._record_change(entry, column, recording, old, new, is_free_text=name == "text")
            setattr(stored, name, new)

    def _add_explanation(self, entry: ManifestEntry, new: Explanation) -> None:
        """Add `new`. A generated source accepts only copies of its own texts, which keep their flags."""
        if new.source.kind != Source.Kind.IMPORT:
            original = new.source.explanations.filter(recording__code=entry.code, text=new.text).first()
            if original is None:
                message = _("The source “%(name)s” belongs to something else. Choose another name.")
                self._add_problem(entry, f"explanation:{new.source}", message % {"name": new.source})
                return
            new.cut, new.contradicts, new.trained_on = original.cut, original.contradicts, original.trained_on
        self.plan.new_rows[Explanation].append(new)

    def _allow_change(
        self, entry: ManifestEntry, column: str, conflict: str, unused_filter: dict[str, int] | None = None
    ) -> bool:
        """Return whether a stored value can change. Otherwise add a problem that begins with `conflict`."""
        if any(pk in self.used_ids[lookup] for lookup, pk in (unused_filter or {}).items()):
            reason = _("A study or a run uses the stored value, so it cannot change.")
        elif not self.update:
            reason = _("To replace it, let the manifest change stored values (--update).")
        else:
            return True
        self._add_problem(entry, column, f"{conflict} {reason}")
        return False

    def _plan_update(
        self,
        row: Model,
        participant: Participant,
        names: tuple[str, ...],
        unused_filter: dict[str, int] | None = None,
    ) -> None:
        """Record the stored values of the fields `names`. Call this before modifying `row`."""
        if row not in self.plan.updates:
            old_values = {name: getattr(row, name) for name in names}
            self.plan.updates[row] = RowUpdate(participant.pk, old_values, unused_filter)

    def _record_change(
        self,
        entry: ManifestEntry,
        column: str,
        subject: Participant | Visit | Recording,
        old: object,
        new: object,
        *,
        is_free_text: bool = False,
    ) -> None:
        code = subject.participant.code if isinstance(subject, Visit) else subject.code
        heading = entry.get_heading(self.diagnosis_column if column == "diagnosis" else column)
        if column == self.diagnosis_column == "label":  # The label is derived, and has no column of its own.
            heading = _("Label")
        old, new = format_value(old), format_value(new)
        self.plan.changes.append(
            ValueChange(entry.row, column, heading, code, _abbreviate(old), _abbreviate(new))
        )
        if is_free_text:  # The audit trail outlives a withdrawal, so it must not contain patient text.
            old, new = (f"{len(text)} characters" if text else "" for text in (old, new))
        if column != "label":  # `record_label_change` audits this.
            self.plan.audit_details[subject].append(f"{column}: {old or '-'} > {new}")

    def _get_or_add_task(self, code: str) -> SpeechTask:
        return self._get_or_add(self.tasks, code, SpeechTask, code=code, name=code)

    def _get_or_add[Row: Model](
        self, index: dict[Any, Row], key: object, model: type[Row], /, **fields: Any
    ) -> Row:
        if key not in index:
            index[key] = model(**fields)
            self.plan.new_rows[model].append(index[key])
        return index[key]

    def _add_problem(
        self, entry: ManifestEntry, column: str, message: str, other_entry: ManifestEntry | None = None
    ) -> None:
        if other_entry and other_entry.row:
            rows = _("The rows are %(first)d and %(second)d.") % {
                "first": other_entry.row,
                "second": entry.row,
            }
            message = f"{message} {rows}"
        self.problems.append(entry.build_problem(column, message))


def format_value(value: object) -> str:
    """Return `value` as a manifest would contain it."""
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)


def _abbreviate(text: str) -> str:
    return text if len(text) <= MAX_EXCERPT_LENGTH else f"{text[:MAX_EXCERPT_LENGTH]}…"


def _describe_conflict(column: str, code: str, old: object, new: object) -> str:
    if column == "split":
        message = _("Participant %(owner)s is in two splits, %(stored)s and %(given)s.")
    elif column in ("participant_id", "visit", "task", "language"):
        message = _("The recording %(owner)s belongs with “%(stored)s”, but this row says “%(given)s”.")
    else:
        message = _(
            "Participant %(owner)s has two values for one visit, %(stored)s and %(given)s. "
            "Correct one, or tell the visits apart in the column visit."
        )
    return message % {"owner": code, "stored": format_value(old), "given": format_value(new)}
