from django import forms
from django.utils.translation import gettext_lazy as _

from reviewapp.core.web.widgets import Textarea
from reviewapp.models.common import MAX_TEXT


class PromptForm(forms.Form):
    text = forms.CharField(label=_("Prompt"), max_length=MAX_TEXT, widget=Textarea(16))
