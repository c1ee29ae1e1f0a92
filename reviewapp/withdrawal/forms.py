from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from reviewapp.models import Participant, WithdrawalRecord


class WithdrawalForm(forms.Form):
    code = forms.CharField(
        label=_("To confirm, type the participant's code"), widget=forms.TextInput({"autocomplete": "off"})
    )

    def __init__(self, participant: Participant, *args: Any) -> None:
        super().__init__(*args)
        self.participant = participant

    def clean_code(self) -> None:
        if self.cleaned_data["code"] != self.participant.code:
            raise forms.ValidationError(_("That is not this participant's code."))


def _get_corpus_choices() -> list[tuple[str, str]]:
    names = WithdrawalRecord.objects.order_by("corpus_name").values_list("corpus_name", flat=True)
    return [(name, name) for name in names.distinct()]


class ConsentForm(forms.Form):
    corpus = forms.ChoiceField(label=_("Corpus"), choices=_get_corpus_choices)
    code = forms.CharField(label=_("Participant's code"), widget=forms.TextInput({"autocomplete": "off"}))
    has_consented = forms.BooleanField(label=_("This participant has given informed consent again"))
