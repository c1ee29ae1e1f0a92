"""Form fields that are generated from a corpus's variables."""

from typing import Any

from django import forms
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from reviewapp.core.web.widgets import Textarea
from reviewapp.corpora.queries.variables import format_value
from reviewapp.models import Corpus, Recording, Variable, VariableValue
from reviewapp.models.variables import MAX_VALUE_LENGTH

# A categorical filter with more values than this is a text input.
MAX_CHOICES = 100


class CompactFloatField(forms.FloatField):
    def prepare_value(self, value: Any) -> Any:
        return format_value(value) if isinstance(value, float) else value


def build_value_field(variable: Variable, label: str) -> forms.Field:
    options: dict[str, Any] = {"label": label, "required": False}
    if variable.kind == Variable.Kind.NUMBER:
        return CompactFloatField(**options)
    if variable.kind == Variable.Kind.DATE:
        return forms.DateField(**options, widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"))
    # A text input would remove the line breaks of an imported value.
    widget = Textarea(1) if variable.kind == Variable.Kind.TEXT else None
    return forms.CharField(**options, max_length=MAX_VALUE_LENGTH, widget=widget)


class VariableFilterForm(forms.Form):
    """Accepts `variable:NAME` for text, `min:NAME` and `max:NAME` for numbers and dates, and `missing`."""

    def __init__(self, data: Any, corpus: Corpus) -> None:
        super().__init__(data)
        self.variables = {variable.name: variable for variable in corpus.variables.all()}
        self.lookups: dict[str, tuple[Variable, str]] = {}
        for name, variable in self.variables.items():
            if variable.value_field != "text":
                for prefix, sign, lookup in (("min", "≥", "gte"), ("max", "≤", "lte")):
                    self.fields[f"{prefix}:{name}"] = build_value_field(variable, f"{name} {sign}")
                    self.lookups[f"{prefix}:{name}"] = variable, f"{variable.value_field}__{lookup}"
                continue
            field = self.fields[f"variable:{name}"] = forms.CharField(label=name, required=False)
            is_category = variable.kind == Variable.Kind.CATEGORY
            self.lookups[f"variable:{name}"] = variable, "text" if is_category else "text__icontains"
            texts = variable.values.order_by("text").values_list("text", "text").distinct()
            if is_category and len(choices := texts[: MAX_CHOICES + 1]) <= MAX_CHOICES:
                field.widget = forms.Select(choices=[("", "—"), *choices])
        self.fields["missing"] = forms.ChoiceField(
            label=_("No value for"),
            required=False,
            choices=[("", "—"), *((name, name) for name in self.variables)],
        )
        for index, bound_field in enumerate(self):
            bound_field.field.widget.attrs["id"] = f"filter-{index}"

    def clean(self) -> None:
        for key in sorted(self.data.keys() - self.lookups.keys()):
            if key.startswith(("variable:", "min:", "max:")):
                message = _("%(key)s is not a filter of this corpus. Expected one of: %(names)s")
                self.add_error(None, message % {"key": key, "names": ", ".join(self.fields)})

    def filter_recordings(self, recordings: QuerySet[Recording]) -> QuerySet[Recording]:
        if not self.is_valid():
            return recordings.none()
        for key, (variable, lookup) in self.lookups.items():
            if (value := self.cleaned_data[key]) not in (None, ""):
                values = VariableValue.objects.filter(variable=variable, **{lookup: value})
                recordings = recordings.filter(visit__in=values.values("visit"))
        if name := self.cleaned_data["missing"]:
            recordings = recordings.exclude(visit__in=self.variables[name].values.values("visit"))
        return recordings
