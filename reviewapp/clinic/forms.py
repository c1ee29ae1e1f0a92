from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from reviewapp.clinic.services.collection import ParticipantReference
from reviewapp.clinic.services.screenings import ScreeningAudio
from reviewapp.corpora.forms.visits import CompactFloatField, VisitForm
from reviewapp.models import Corpus, Run, SpeechTask
from reviewapp.models.common import MAX_NAME
from reviewapp.models.corpora import LANGUAGES
from reviewapp.training.forms import OBJECTIVES


class CorpusNameForm(forms.Form):
    name = forms.CharField(label=_("Name of a new corpus"), max_length=MAX_NAME)


class ClipForm(forms.Form):
    step = forms.CharField()
    clip = forms.FileField()


class TakeForm(forms.Form):
    audio = forms.FileField(allow_empty_file=True)
    sequence = forms.IntegerField(min_value=0, required=False)
    interrupted = forms.BooleanField(required=False)
    at = forms.DateTimeField(required=False)


class ParticipantForm(forms.Form):
    corpus = forms.ModelChoiceField(Corpus.objects.all(), label=_("Corpus"))
    code = forms.CharField(
        label=_("Participant code"), max_length=MAX_NAME, help_text=_("A code, never a name.")
    )
    returning = forms.BooleanField(label=_("Returning: this code is already in the corpus"), required=False)
    language = forms.ChoiceField(label=_("Language spoken"), choices=LANGUAGES)


class RegistrationForm(VisitForm, ParticipantForm):
    """Participant details, and the eligibility criteria of the paper."""

    age = CompactFloatField(label=_("Age"), min_value=40, max_value=80, help_text="40–80")
    history = forms.BooleanField(
        label=_(
            "History and medication were reviewed, and nothing excludes them: psychiatric or neurological "
            "conditions, severe systemic disease, alcohol or substance misuse."
        )
    )
    able = forms.BooleanField(
        label=_(
            "They understand the procedure, and can see, hear, speak and use their hands well enough for it."
        )
    )
    consented = forms.BooleanField(label=_("They have given written informed consent."))

    def get_service_arguments(self) -> dict[str, Any]:
        data = self.cleaned_data
        return {
            "reference": ParticipantReference(
                corpus=data["corpus"], code=data["code"], returning=data["returning"]
            ),
            "language": data["language"],
            "eligible": data["history"] and data["able"],
            "consented": data["consented"],
            "details": {name: data[name] for name in VisitForm.base_fields},
        }


class RunField(forms.ModelChoiceField):
    def label_from_instance(self, run: Any) -> str:
        return f"{run} · {run.data} · {run.settings['backbone']} · {OBJECTIVES[run.settings['objective']]}"


class RunForm(forms.Form):
    run = RunField(Run.objects.filter_speech_models(), label=_("Model"), empty_label=None)


class ScreeningUploadForm(ParticipantForm, RunForm):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        corpus_field: Any = self.fields["corpus"]
        corpus_field.required, corpus_field.empty_label = (
            False,
            _("“screening”, apart from the research data"),
        )
        self.tasks_by_field = {f"audio-{task.pk}": task for task in SpeechTask.objects.all()}
        for name, task in self.tasks_by_field.items():
            self.fields[name] = forms.FileField(label=str(task), required=False)

    def get_file_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.tasks_by_field]

    def get_service_arguments(self) -> dict[str, Any]:
        data = dict(self.cleaned_data)
        files = [(task, data.pop(name)) for name, task in self.tasks_by_field.items()]
        return data | {"audio": [ScreeningAudio(task, file.path, file.name) for task, file in files if file]}
