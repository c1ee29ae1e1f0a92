import hashlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from modeling.errors import InvalidInputError, UserFacingError
from reviewapp.core.tables.cells import AnnotatedCell
from reviewapp.core.tables.reader import Table
from reviewapp.corpora.importing.previews import COLUMN_NAMES
from reviewapp.corpora.importing.readers import proposals
from reviewapp.corpora.importing.readers.columns import CODED, is_blank_marker
from reviewapp.corpora.importing.readers.mapping import (
    BLANK,
    EXCLUDED,
    IGNORED,
    VALUE_KINDS,
    ImportMapping,
    check_targets,
    fold_text,
    get_value_target,
    resolve_headings,
)
from reviewapp.models import Corpus, SpeechTask, Split
from reviewapp.models.common import MAX_NAME, Label
from reviewapp.models.corpora import LANGUAGES, SEXES
from reviewapp.models.label_rules import LabelSource

ENCODINGS = {
    "": _("Automatic (UTF-8, UTF-16 or GBK)"),
    "big5hkscs": "Big5",
    "cp932": "Shift JIS",
    "cp949": "EUC-KR",
    "cp1252": "Windows-1252",
}
# Django accepts 1,000 fields in a request.
MAX_COLUMN_COUNT = 500
MAX_VALUE_COUNT = 80


def _build_update_field() -> forms.BooleanField:
    return forms.BooleanField(
        label=_("Let the manifest change stored values"),
        required=False,
        help_text=_("For a corrected manifest. The preview lists each change."),
    )


class MultipleFileInput(forms.FileInput):
    allow_multiple_selected = True


class UploadForm(forms.Form):
    """Accepts any files. The dry run validates their contents."""

    name = forms.CharField(
        label=_("Corpus name"),
        max_length=MAX_NAME,
        help_text=_("Give an existing name to add to that corpus."),
    )
    classes = forms.ChoiceField(
        label=_("Classes"),
        required=False,
        choices=[("", _("Automatic")), *Corpus.Classes.choices],
        help_text=_("A corpus keeps its classes. A new one gets three, or two for ADReSS and ADReSSo."),
    )
    loose = forms.Field(
        label=_("A manifest with its audio files, or ZIP files"), required=False, widget=MultipleFileInput
    )
    folder = forms.Field(
        label=_("Or a whole folder"), required=False, widget=MultipleFileInput({"webkitdirectory": True})
    )
    labels = forms.Field(
        label=_("A challenge's test labels"),
        required=False,
        widget=MultipleFileInput,
        help_text=_(
            "Only if they are not among the files above. Tables of scores or speakers can go here too."
        ),
    )
    encoding = forms.ChoiceField(label=_("Text encoding"), required=False, choices=ENCODINGS)
    update = _build_update_field()
    # The relative path of each file in `folder`, one per line. Django keeps only an upload's base name.
    paths = forms.CharField(required=False, widget=forms.HiddenInput)

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if bool(data["loose"]) == bool(data["folder"]):
            raise forms.ValidationError(_("Choose either files or a folder."))
        data["paths"] = data.get("paths", "").splitlines() if data["folder"] else []
        if len(data["paths"]) != len(data["folder"]):
            raise forms.ValidationError(_("This browser cannot upload a folder. Upload a ZIP instead."))
        return data


@dataclass(frozen=True)
class ColumnRow:
    field: forms.BoundField
    samples: list[str] | None  # None for a column that seems to identify people.
    is_proposed: bool


@dataclass(frozen=True)
class ValueRow:
    field: forms.BoundField
    kind: str
    heading: str
    row_count: int


class MappingForm(forms.Form):
    """A field per heading of `table`, and a field per distinct value in the columns that are selected."""

    label_source = forms.ChoiceField(
        label=_("Labels come from"),
        required=False,
        choices=[("", _("Automatic")), *LabelSource.choices],
        help_text=_(
            "If the table has a diagnosis column, scores supply a label only if you choose that here."
        ),
    )
    update = _build_update_field()

    def __init__(self, data: Any, *, table: Table, mapping: ImportMapping, initial: dict[str, Any]) -> None:
        super().__init__(data, initial=initial, label_suffix="")
        if len(table.columns) > MAX_COLUMN_COUNT:
            message = _("The table has more than %(count)d columns. Map them with the command import_corpus.")
            raise InvalidInputError(message % {"count": MAX_COLUMN_COUNT})
        self.table, self.mapping = table, mapping
        self.tasks = {task.code: f"{task} ({task.code})" for task in SpeechTask.objects.all()}
        self.tasks[SpeechTask.UNSPECIFIED] = self.tasks[SpeechTask.UNSPECIFIED].rpartition(" (")[0]
        targets = resolve_headings(table.columns, mapping)
        proposed = proposals.propose_targets(table, targets)
        self.column_rows = [
            self._add_column_field(index, heading, (targets | proposed)[heading], heading in proposed)
            for index, heading in enumerate(table.columns)
        ]
        self.value_rows: list[ValueRow] = []
        self.oversized_headings: list[str] = []
        for row in self.column_rows:
            if kind := VALUE_KINDS.get(row.field.value()):
                self._add_value_fields(kind, str(row.field.label))

    def clean(self) -> dict[str, Any]:
        """Add the key "mapping" if every field is valid."""
        data = self.cleaned_data
        for heading in self.oversized_headings:
            message = _(
                "“%(heading)s” has more than %(count)d different values. Choose another target for it."
            )
            self.add_error(None, message % {"heading": heading, "count": MAX_VALUE_COUNT})
        if self.errors:
            return data
        columns = {str(row.field.label): data[row.field.name] for row in self.column_rows}
        try:
            check_targets(columns)
        except UserFacingError as error:
            raise forms.ValidationError(str(error)) from None
        values: dict[str, dict[str, str]] = {}
        for row in self.value_rows:
            values.setdefault(row.kind, {})[fold_text(str(row.field.label))] = data[row.field.name]
        return data | {"mapping": {"columns": columns, "values": values}}

    def _add_column_field(self, index: int, heading: str, target: str, is_proposed: bool) -> ColumnRow:
        cells = proposals.list_sample_cells(self.table, heading)
        tasks = {code: name for code, name in self.tasks.items() if code != SpeechTask.UNSPECIFIED}
        if proposals.is_audio_column(cells):
            with suppress(UserFacingError):
                tasks.setdefault(CODED["task"](heading), _("New task: %(name)s") % {"name": heading})
        choices = {
            IGNORED: _("Do not import"),
            f"variable:{heading}": _("Keep as a variable"),
            **COLUMN_NAMES,
        }
        for column in ("audio", "transcript", "transcript_file"):
            choices |= {
                f"{column}:{code}": f"{COLUMN_NAMES[column]} · {name}" for code, name in tasks.items()
            }
        choices[f"explanation:{heading}"] = _("Explanation")
        field = self._add_choice_field(f"column-{index}", heading, choices, target)
        texts = ((isinstance(cell, AnnotatedCell) and cell.displayed_text) or cell for cell in cells)
        samples = None if proposals.is_identifier_column(heading, cells) else list(dict.fromkeys(texts))[:3]
        return ColumnRow(field, samples, is_proposed and target not in ("", IGNORED))

    def _add_value_fields(self, kind: str, heading: str) -> None:
        cells = [row.cells.get(heading, "") for row in self.table.rows]
        cells = [cell for cell in cells if not is_blank_marker(kind, cell)]
        row_counts, texts = Counter(map(fold_text, cells)), {fold_text(cell): cell for cell in cells}
        if len(row_counts) > MAX_VALUE_COUNT:
            self.oversized_headings.append(heading)
            return
        choices_by_kind: dict[str, dict[str, Any]] = {
            "label": {value: f"{name} ({value})" for value, name in Label.choices},
            "task": self.tasks,
            "sex": SEXES,
            "split": {value: name for value, name in Split.choices if value},
            "language": LANGUAGES,
        }
        known = choices_by_kind[kind]
        parsed = {}
        for key, text in texts.items():
            with suppress(UserFacingError):
                parsed[key] = CODED[kind](text)
        if kind not in ("label", "task") and len(parsed) == len(texts):
            return
        for key, row_count in row_counts.most_common():
            # The name does not depend on the selected columns, so a choice survives a refresh of the fields.
            name = f"{kind}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
            if name in self.fields:  # The label and diagnosis columns share their values.
                continue
            choices, value = dict(known), parsed.get(key, "")
            if value and value not in known:
                choices[value], value = _("New task: %(name)s") % {"name": value}, ""
            choices |= {BLANK: _("Leave blank"), EXCLUDED: _("Exclude these rows")}
            target = get_value_target(kind, key, self.mapping) or value
            field = self._add_choice_field(name, texts[key], choices, target)
            self.value_rows.append(ValueRow(field, kind, heading, row_count))

    def _add_choice_field(
        self, name: str, label: str, choices: dict[str, Any], target: str
    ) -> forms.BoundField:
        choices = {"": _("Choose…"), **choices}
        choices.setdefault(target, target)
        self.fields[name] = forms.ChoiceField(label=label, choices=choices, initial=target)
        return self[name]
