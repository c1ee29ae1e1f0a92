from typing import Any

from django import forms
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from reviewapp.core.web.widgets import Textarea
from reviewapp.models.answers import PLAYBACK_SLICE_COUNT, SCORES, FlagScope
from reviewapp.models.common import MAX_TEXT
from reviewapp.studies.review.blinding import ReviewContent
from reviewapp.studies.review.services import Edit

SPANS_PATTERN = r"^[0-9]{1,6}-[0-9]{1,6}( [0-9]{1,6}-[0-9]{1,6})*$"
CHECKBOX_FIELD = forms.CharField(required=False, max_length=2)
TEXT_FIELD = forms.CharField(required=False, strip=False, max_length=MAX_TEXT, widget=Textarea())
MARKS_FIELD = forms.RegexField(SPANS_PATTERN, required=False, max_length=MAX_TEXT)
SCORE_FIELD = forms.ChoiceField(required=False, choices=[(score, score) for score in SCORES])


class EditForm(forms.Form):
    """Validates the types and lengths in a draft. Completeness is checked on submission."""

    tab = forms.RegexField(r"^[0-9a-z]{8,32}$")
    sequence = forms.IntegerField(min_value=1, max_value=2**31 - 1)
    base = forms.CharField(required=False)
    seconds = forms.FloatField(min_value=0, max_value=10**7)
    played = forms.RegexField(rf"^[01]{{{PLAYBACK_SLICE_COUNT}}}$", required=False)

    def __init__(self, content: ReviewContent, data: Any) -> None:
        super().__init__(data)
        self.answer_fields: dict[str, forms.Field] = {"reason": TEXT_FIELD}
        if not content.step.practice and data.get("flagged"):
            scopes = [FlagScope.RECORDING, *(panel.flag_value for panel in content.panels)]
            if content.step.number > 1:
                scopes.append(FlagScope.REMAINING)
            self.answer_fields["flagged"] = CHECKBOX_FIELD
            if "flag_scope" in data:
                self.answer_fields["flag_scope"] = forms.ChoiceField(choices=zip(scopes, scopes, strict=True))
        for panel in content.panels:
            self.answer_fields[panel.marks_field] = MARKS_FIELD
            self.answer_fields |= dict.fromkeys(panel.score_fields, SCORE_FIELD)
            if panel.revision_field:
                self.answer_fields[panel.revision_field] = TEXT_FIELD
        self.fields.update(self.answer_fields)

    def get_edit(self) -> Edit:
        if not self.is_valid():
            if any(self.has_error(name, "max_length") for name in self.answer_fields):
                raise InvalidInputError(
                    _("The text is longer than 20,000 characters, and was not saved. Please shorten it.")
                )
            raise InvalidInputError(
                _("These form fields have invalid values: %(names)s. Reload the page.")
                % {"names": ", ".join(self.errors)}
            )
        metadata = self.cleaned_data
        answers = {name: metadata.pop(name) for name in self.answer_fields}
        # An absent revision field means an unchanged text, so it must not become "".
        fields = {name: value for name, value in answers.items() if name in self.data}
        return Edit(fields=fields, finality=self.data.get("finality"), **metadata)
