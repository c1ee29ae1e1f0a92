import re
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from modeling.baselines import ENCODERS
from reviewapp.experiments import plans
from reviewapp.models import Experiment
from reviewapp.models.common import MAX_NAME
from reviewapp.models.runs import AUDIO_BACKBONES
from reviewapp.training.forms import CorpusSubsetsField, SettingsForm

BASELINES = {"ssl": _("SSL model"), "text": _("Text-only LLM"), "few-shot": _("Few-shot service")}


class ExperimentForm(SettingsForm):
    name = forms.CharField(label=_("Name"), max_length=MAX_NAME)
    preset = forms.ChoiceField(
        label=_("Kind of experiment"),
        choices=Experiment.Preset.choices,
        initial="methods",
        widget=forms.RadioSelect,
    )
    corpora = CorpusSubsetsField(
        label=_("Corpora and tasks"), help_text=_("Each task of each corpus is one condition.")
    )
    held_out = CorpusSubsetsField(label=_("Held out of joint training"), required=False)
    backbone = forms.MultipleChoiceField(
        label=_("Backbone"),
        choices=[(name, name) for name in AUDIO_BACKBONES],
        widget=forms.CheckboxSelectMultiple,
    )
    baselines = forms.MultipleChoiceField(
        label=_("Baselines, for the comparison of methods"),
        choices=list(BASELINES.items()),
        initial=plans.BASELINES,
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text=_("The first two need transcripts. The two controls always run."),
    )
    seeds = forms.CharField(label=_("Seeds"), initial=", ".join(map(str, plans.SEEDS)))
    keywords = forms.ChoiceField(
        label=_("Keywords for the hit rate"),
        choices=[("local", _("On this server")), ("service", _("With the text service"))],
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["backbone"].initial = ["compact"]
        for role, default in ENCODERS.items():
            self.fields[f"ssl:{role}"] = forms.CharField(
                label=f"ssl · {role}", initial=default, required=False, max_length=500
            )

    def build_plan(self) -> dict[str, Any]:
        data = self.cleaned_data
        models: dict[str, dict[str, str]] = {}
        for field in self.get_model_fields():
            backbone, role = field.name.split(":")
            models.setdefault(backbone, {})[role] = data[field.name]
        return plans.validate_plan(
            {
                **{key: data[key] for key in ("name", "preset", "baselines", "keywords")},
                **{key: [str(subset) for subset in data[key]] for key in ("corpora", "held_out")},
                "targets": data["targets"].name if data["targets"] else "",
                "backbones": data["backbone"],
                "seeds": re.findall(r"[^\s,，、;]+", data["seeds"]),
                "settings": {key: data[key] for key in ("epochs", *self.ADVANCED)},
                "models": models,
            }
        )
