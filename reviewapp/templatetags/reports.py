from typing import Any

from django import template

register = template.Library()


@register.filter
def format_report_cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.1e}" if 0 < abs(value) < 0.001 else f"{value:.3f}"
    return "—" if value is None else str(value)


@register.filter
def is_text(value: Any) -> bool:
    return isinstance(value, str)


@register.filter
def zip_with(first: list, second: list) -> zip:
    return zip(first, second, strict=True)
