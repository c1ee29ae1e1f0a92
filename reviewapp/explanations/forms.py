from django import forms
from django.utils.translation import gettext_lazy as _

from reviewapp.explanations.services.teaching import DEFAULT_SOURCE
from reviewapp.models.common import MAX_NAME


class TeachForm(forms.Form):
    source_name = forms.CharField(
        label=_("Source name"),
        initial=DEFAULT_SOURCE,
        max_length=MAX_NAME,
        help_text=_("Raters see this name."),
    )
    recording = forms.CharField(label=_("Recording"), required=False, help_text=_("Its recording_id."))
