"""Optimistic locking for edit forms."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django import forms
from django.db import transaction
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from modeling.errors import InvalidStateError

FIELD_NAME = "edit_version"


class VersionField(forms.CharField):
    widget = forms.HiddenInput

    def has_changed(self, initial: Any, data: Any) -> bool:
        return False


class EditVersion:
    """A hidden field that holds a digest of the stored values that `form` was rendered from.

    `load_values` must query the database on each call. Its keys are shown to the user as labels.
    """

    def __init__(self, form: forms.BaseForm, load_values: Callable[[], Mapping[Any, object]]) -> None:
        self.form, self.load_values = form, load_values
        form.fields[FIELD_NAME] = VersionField(required=False)
        if not form.is_bound:
            form.initial[FIELD_NAME] = _compute_digest(load_values())

    @contextmanager
    def check_unchanged(self) -> Iterator[None]:
        """Open a transaction, or raise InvalidStateError if the stored values have changed.

        After a conflict the form keeps the user's input and takes the new version, so that saving again
        overwrites the values that the error has shown.
        """
        with transaction.atomic():
            values = self.load_values()
            digest, base_digest = _compute_digest(values), self.form.cleaned_data.pop(FIELD_NAME, "")
            if base_digest and base_digest != digest:
                self.form.data = data = self.form.data.copy()  # type: ignore[attr-defined]
                data[self.form.add_prefix(FIELD_NAME)] = digest
                message = _(
                    "Nothing was saved, because someone changed this after you opened the page. "
                    "Your input is still in the form: compare it with the stored values below, "
                    "then save again to replace them."
                )
                lines = [f"{label}: {self._format_value(label, value)}" for label, value in values.items()]
                raise InvalidStateError("\n".join([message, *lines]))
            yield

    def _format_value(self, label: object, value: object) -> str:
        """Return `value` as the form's field with `label` displays it."""
        if value in (None, ""):
            return "—"
        for field in self.form.fields.values():
            if field.label == label and isinstance(field, forms.ChoiceField):
                return str(dict(field.widget.choices).get(value, value))
        return f"{value:.15g}" if isinstance(value, float) else str(value)


def _compute_digest(values: Mapping[Any, object]) -> str:
    # Labels are left out, because they depend on the user's language.
    return salted_hmac(FIELD_NAME, repr(list(values.values())), algorithm="sha256").hexdigest()
