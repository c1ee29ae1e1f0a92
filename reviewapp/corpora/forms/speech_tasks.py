from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from reviewapp.core.web.widgets import Textarea
from reviewapp.models import CorpusTask, SpeechTask


class MaterialForm(forms.ModelForm):
    upload = forms.FileField(
        label=_("Picture"),
        required=False,
        help_text=_("The picture that participants really saw, as PNG or JPEG."),
        widget=forms.FileInput({"accept": "image/*"}),
    )

    def load_stored_values(self) -> dict[Any, object]:
        """Return the stored values by field label, for EditVersion. All are None before the first save."""
        task = self.instance
        labels = {name: self.fields[name].label for name in self._meta.fields or ()} | {
            "picture": _("Picture")
        }
        key = {"corpus": task.corpus, "task": task.task} if isinstance(task, CorpusTask) else {"pk": task.pk}
        stored = type(task).objects.filter(**key).first()
        return {label: getattr(stored, name, None) for name, label in labels.items()}


class TaskForm(MaterialForm):
    class Meta:
        model = SpeechTask
        fields = ["code", "name", "name_en", "instruction", "needs_picture"]
        widgets = {"instruction": Textarea()}
        help_texts = {"code": _("As written in the manifest's task column.")}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["code"].disabled = bool(self.instance.pk)

    def clean_code(self) -> str:
        return self.cleaned_data["code"].upper()


class CorpusTaskForm(MaterialForm):
    class Meta:
        model = CorpusTask
        fields = ["instruction"]
        widgets = {"instruction": Textarea()}
        help_texts = {"instruction": _("Leave this empty to use the task's own instruction.")}
