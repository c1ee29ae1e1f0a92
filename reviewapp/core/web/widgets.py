from django import forms
from django.forms.renderers import TemplatesSetting


class FormRenderer(TemplatesSetting):
    form_template_name = "core/form.html"
    field_template_name = "core/field.html"


class Textarea(forms.Textarea):
    def __init__(self, rows: int = 4) -> None:
        super().__init__({"rows": rows})

    def value_from_datadict(self, *args: object, **kwargs: object) -> str | None:
        # Browsers send every line break as CR LF.
        value = super().value_from_datadict(*args, **kwargs)  # type: ignore[arg-type]
        return value and value.replace("\r\n", "\n")
