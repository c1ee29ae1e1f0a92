from collections.abc import Iterator
from typing import Any

from django import forms
from django.db.models import Count
from django.utils.translation import gettext_lazy as _

from modeling.pretrained.catalog import BACKBONES
from modeling.settings import CHOICES, INTEGER_MAXIMUMS, INTEGER_MINIMUMS, Settings
from reviewapp.models import Corpus, Recording, Source, SpeechTask, Split
from reviewapp.models.common import MAX_NAME
from reviewapp.training.queries.datasets import CorpusSubset
from reviewapp.training.services.predictions import ALL_SPLITS

OBJECTIVES = {
    "multi-task": _("Classify and explain (multi-task)"),
    "classification": _("Classification only"),
    "generation": _("Generation only"),
}


class CorpusSubsetsField(forms.MultipleChoiceField):
    """Selects tasks of corpora. Selecting every task of a corpus yields one subset for the whole corpus."""

    widget = forms.CheckboxSelectMultiple

    def load_choices(self) -> None:
        tasks = SpeechTask.objects.in_bulk()
        counts = Recording.objects.values_list("corpus__name", "task").annotate(count=Count("pk"))
        self.choices = [
            (f"{name}:{tasks[task].code}", f"{name} · {tasks[task]} ({count})")
            for name, task, count in counts.order_by("corpus__name", "task")
        ]

    def clean(self, value: Any) -> list[CorpusSubset]:
        selected = [CorpusSubset.parse(name) for name in super().clean(value)]
        subsets = []
        for corpus in dict.fromkeys(subset.corpus for subset in selected):
            corpus_subsets = [subset for subset in selected if subset.corpus == corpus]
            has_all_tasks = len(corpus_subsets) == corpus.recordings.values("task").distinct().count()
            subsets += [CorpusSubset(corpus)] if has_all_tasks else corpus_subsets
        return subsets


def create_setting_field(name: str, label: Any) -> forms.Field:
    """Return a form field with the type and limits that `modeling.settings` defines for `name`."""
    if name in CHOICES:
        return forms.ChoiceField(label=label, choices=[(choice, choice) for choice in CHOICES[name]])
    if name in INTEGER_MINIMUMS:
        return forms.IntegerField(
            label=label, min_value=INTEGER_MINIMUMS[name], max_value=INTEGER_MAXIMUMS.get(name)
        )
    return forms.FloatField(label=label)


class SettingsForm(forms.Form):
    backbone = create_setting_field("backbone", _("Backbone"))
    targets = forms.ModelChoiceField(
        Source.objects.all(),
        label=_("Explanations to learn from"),
        required=False,
        empty_label=_("The only source that has them"),
    )
    epochs = create_setting_field("epochs", _("Epochs"))
    learning_rate = create_setting_field("learning_rate", _("Learning rate"))
    projector_learning_rate = create_setting_field(
        "projector_learning_rate", _("The projector's learning rate (compact only)")
    )
    schedule = create_setting_field("schedule", _("Schedule"))
    weight_decay = create_setting_field("weight_decay", _("Weight decay"))
    batch_size = create_setting_field("batch_size", _("Effective batch size"))
    rank = create_setting_field("rank", _("DoRA rank"))
    alpha = create_setting_field("alpha", "DoRA alpha")
    dropout = create_setting_field("dropout", "DoRA dropout")

    ADVANCED = (
        "learning_rate",
        "projector_learning_rate",
        "schedule",
        "weight_decay",
        "batch_size",
        "rank",
        "alpha",
        "dropout",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, field in self.fields.items():
            field.initial = getattr(Settings, name, field.initial)
            if isinstance(field, CorpusSubsetsField):
                field.load_choices()
        for backbone, spec in BACKBONES.items():
            for role, default in spec.roles.items():
                self.fields[f"{backbone}:{role}"] = forms.CharField(
                    label=f"{backbone} · {role}", initial=default.default, required=False, max_length=500
                )

    def get_advanced_fields(self) -> Iterator[forms.BoundField]:
        return (self[name] for name in self.ADVANCED)

    def get_model_fields(self) -> Iterator[forms.BoundField]:
        return (field for field in self if ":" in field.name)

    def build_settings(self) -> Settings:
        data = self.cleaned_data
        models = {role: data[f"{data['backbone']}:{role}"] for role in BACKBONES[data["backbone"]].roles}
        return Settings(
            models=models, **{name: value for name, value in data.items() if hasattr(Settings, name)}
        )


class TrainForm(SettingsForm):
    parts = CorpusSubsetsField(
        label=_("Corpora and tasks"), help_text=_("Choose several to train one model on them jointly.")
    )
    objective = forms.ChoiceField(label=_("Objective"), choices=list(OBJECTIVES.items()))
    seed = create_setting_field("seed", _("Random seed"))


class GenerateForm(forms.Form):
    corpus = forms.ModelChoiceField(Corpus.objects.all(), label=_("Corpus"), empty_label=None)
    split = forms.ChoiceField(
        label=_("Split"),
        choices=[
            *((split.value, split.label) for split in (Split.TEST, Split.DEV, Split.TRAIN)),
            (ALL_SPLITS, _("All recordings")),
        ],
    )
    source_name = forms.CharField(
        label=_("Source name"), max_length=MAX_NAME, required=False, help_text=_("Raters see this name.")
    )
    max_new_tokens = forms.IntegerField(
        label=_("Token limit"),
        min_value=1,
        required=False,
        help_text=_("If left empty: 2,048, or more for long targets."),
    )
