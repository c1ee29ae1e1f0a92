from dataclasses import asdict
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from reviewapp.models import Corpus, Variable
from reviewapp.models.label_rules import LabelRule, LabelSource, ScoreThresholds

MIN_ROW_COUNT = 4
COLUMNS = {
    "min_education_years": _("Years of education, from"),
    "moca_hc": _("MoCA: lowest HC score"),
    "moca_mci": _("MoCA: lowest MCI score"),
    "hkbc_hc": _("HKBC: lowest HC score"),
    "hkbc_mci": _("HKBC: lowest MCI score"),
}


class LabelRuleForm(forms.Form):
    """Has a field `ROW-COLUMN` for each cell of the threshold table. Empty rows are ignored."""

    source = forms.ChoiceField(label=_("The label is"), choices=LabelSource.choices, widget=forms.RadioSelect)
    education_variable = forms.ChoiceField(
        label=_("Variable with the years of education"),
        required=False,
        help_text=_("Required for more than one row. A visit without a value then has no score class."),
    )

    def __init__(self, data: Any, corpus: Corpus) -> None:
        rule = corpus.label_rule
        super().__init__(data, initial={"source": rule.source, "education_variable": rule.education_variable})
        names = corpus.variables.filter(kind=Variable.Kind.NUMBER).values_list("name", "name")
        self.fields["education_variable"].choices = [("", "—"), *names]  # type: ignore[attr-defined]
        self.rows: list[list[forms.BoundField]] = []
        for index in range(max(MIN_ROW_COUNT, len(rule.thresholds) + 1)):
            values = asdict(rule.thresholds[index]) if index < len(rule.thresholds) else {}
            for name, label in COLUMNS.items():
                self.fields[f"{index}-{name}"] = forms.IntegerField(
                    required=False,
                    initial=values.get(name),
                    widget=forms.NumberInput({"aria-label": f"{label} ({index + 1})"}),
                )
            self.rows.append([self[f"{index}-{name}"] for name in COLUMNS])

    def clean(self) -> None:
        self.thresholds = []
        for row_number, row in enumerate(self.rows, 1):
            values: list[Any] = [self.cleaned_data.get(field.name) for field in row]
            if None not in values:
                self.thresholds.append(ScoreThresholds(*values))
            elif set(values) != {None}:
                message = _("Row %(row)d is incomplete. Enter all five values, or none.")
                self.add_error(None, message % {"row": row_number})

    def build_rule(self) -> LabelRule:
        thresholds = sorted(self.thresholds, key=lambda row: row.min_education_years)
        return LabelRule(
            self.cleaned_data["source"], self.cleaned_data["education_variable"], tuple(thresholds)
        )
