from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.utils.translation import gettext_lazy as _

from reviewapp.corpora.queries.summaries import WARNINGS
from reviewapp.corpora.queries.variables import select_groupable_variables
from reviewapp.corpora.services.splits import SplitScope
from reviewapp.models import Corpus, Recording, Split
from reviewapp.models.common import Label
from reviewapp.models.corpora import RecordingQuerySet, build_warning_filter


class SearchForm(forms.Form):
    # Selects a blank split or label, because the empty choice disables the filter.
    NONE = "none"
    COLUMNS = {"task": "task__code", "label": "visit__label", "split": "visit__participant__split"}

    search = forms.CharField(
        label=_("Search"),
        required=False,
        max_length=255,
        widget=forms.SearchInput({"placeholder": _("Code or words spoken")}),
    )
    task = forms.ChoiceField(label=_("Task"), required=False)
    label = forms.ChoiceField(
        label=_("Label"),
        required=False,
        choices=[("", _("Any label")), *((label, label) for label in Label.values), (NONE, _("No label"))],
    )
    split = forms.ChoiceField(
        label=_("Split"),
        required=False,
        choices=[("", _("Any split")), *Split.choices[:-1], (NONE, Split.NONE.label)],
    )
    warning = forms.ChoiceField(
        label=_("Audio warning"), required=False, choices=[("", _("Any audio")), *WARNINGS.items()]
    )

    def __init__(self, data: Any, tasks: list[Any]) -> None:
        super().__init__(data)
        self.fields["task"].choices = [("", _("Any task")), *((task.code, task) for task in tasks)]  # type: ignore[attr-defined]

    def filter_recordings(self, recordings: RecordingQuerySet) -> QuerySet[Recording]:
        if not self.is_valid():
            return recordings.none()
        data = self.cleaned_data
        if data["warning"]:
            recordings = recordings.filter(build_warning_filter(data["warning"]))
        if text := data["search"]:
            recordings = recordings.filter(
                Q(code__icontains=text)
                | Q(visit__participant__code__icontains=text)
                | Q(transcript__text__icontains=text)
            )
        filters = {column: data[name] for name, column in self.COLUMNS.items() if data[name]}
        return recordings.filter(
            **{key: "" if value == self.NONE else value for key, value in filters.items()}
        )


class SplitForm(forms.Form):
    scope = forms.ChoiceField(
        label=_("Who is drawn"),
        choices=SplitScope.choices,
        initial=SplitScope.UNSPLIT,
        widget=forms.RadioSelect,
    )
    test = forms.IntegerField(
        label=_("Test set, in percent"),
        min_value=0,
        max_value=90,
        initial=30,
        help_text=_("Not used if the test set stays as it is."),
    )
    dev = forms.IntegerField(label=_("Development set, in percent"), min_value=0, max_value=90, initial=15)
    seed = forms.IntegerField(label=_("Seed"), min_value=0, max_value=2**32, initial=42)

    def __init__(self, data: Any, corpus: Corpus) -> None:
        super().__init__(data)
        if names := list(select_groupable_variables(corpus).values_list("name", "name")):
            self.fields["stratify_by"] = forms.MultipleChoiceField(
                label=_("Also stratify by"),
                choices=names,
                required=False,
                widget=forms.CheckboxSelectMultiple,
                help_text=_("Numbers are grouped by quartile and dates by year, using the first visit."),
            )
