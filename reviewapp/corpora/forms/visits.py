from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from reviewapp.corpora.forms.variables import CompactFloatField, build_value_field
from reviewapp.corpora.queries.variables import format_value
from reviewapp.corpora.services.corrections import EDITABLE_VISIT_FIELDS
from reviewapp.models import Recording, SpeechTask, Split
from reviewapp.models.common import Label
from reviewapp.models.corpora import LANGUAGES, SEXES


def _build_score_field(label: str) -> CompactFloatField:
    return CompactFloatField(label=label, min_value=0, max_value=30, required=False)


class VisitForm(forms.Form):
    """The age, sex and scores of a visit."""

    age = CompactFloatField(label=_("Age"), min_value=1, max_value=120, required=False)
    sex = forms.ChoiceField(label=_("Sex"), choices={"": "—", **SEXES}, required=False)
    moca, hkbc, mmse = _build_score_field("MoCA"), _build_score_field("HKBC"), _build_score_field("MMSE")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Only edited fields are saved, so a stale form does not revert another user's changes.
        for field in self.fields.values():
            field.show_hidden_initial = True

    def get_changes(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in self.changed_data}


class DetailsForm(VisitForm):
    diagnosis = forms.ChoiceField(
        label=_("Clinical diagnosis"),
        required=False,
        choices=[("", "—"), *((label, label) for label in Label.values)],
    )
    split = forms.ChoiceField(label=_("Split"), required=False, choices=Split.choices)
    task = forms.ModelChoiceField(SpeechTask.objects.all(), label=_("Task"), empty_label=None)
    language = forms.ChoiceField(label=_("Language"), choices=LANGUAGES)

    field_order = list(EDITABLE_VISIT_FIELDS)

    def __init__(self, data: Any, recording: Recording) -> None:
        self.recording_id, self.variables = recording.pk, list(recording.corpus.variables.all())
        super().__init__(data, initial=self._load_values())
        for variable in self.variables:
            field = self.fields[f"variable:{variable}"] = build_value_field(variable, variable.name)
            field.show_hidden_initial, field.widget.attrs["id"] = True, f"variable-{variable.pk}"

    def _load_values(self) -> dict[str, Any]:
        recording = Recording.objects.select_related("visit__participant", "task").get(pk=self.recording_id)
        visit = recording.visit
        values = {row.variable_id: row.value for row in visit.variable_values.all()}
        return {
            **{name: getattr(visit, name) for name in EDITABLE_VISIT_FIELDS},
            "split": visit.participant.split,
            "task": recording.task,
            "language": recording.language,
            **{f"variable:{variable}": values.get(variable.pk) for variable in self.variables},
        }

    def load_stored_values(self) -> dict[str, str | None]:
        """Return the stored values by field label, for EditVersion."""
        values = self._load_values()
        values["task"] = values["task"].code
        # A variable can have the same name as a built-in field, so its key keeps the prefix.
        return {
            name if ":" in name else str(self.fields[name].label): None
            if value is None
            else format_value(value)
            for name, value in values.items()
        }
