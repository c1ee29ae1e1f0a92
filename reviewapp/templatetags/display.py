"""Template filters, tags and context that are available in every template."""

from typing import Any

from django import template
from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from reviewapp.core.web.permissions import is_admin, is_clinic_user
from reviewapp.explanations.rendering import render_explanation
from reviewapp.models import Source

register = template.Library()
register.simple_tag(render_explanation)
# SVG path commands by peak value: draw a vertical line centred on the axis, then move to the next peak.
PEAK_PATHS = [f"m0-{half}v{2 * half}m1-{half}" for half in (peak // 2 + 1 for peak in range(256))]
MIN_LABELED_PAUSE_PERCENT = 4


def get_site_context(request: HttpRequest) -> dict[str, Any]:
    user = getattr(request, "user", None)
    return {"demo": settings.DEMO, "is_admin": is_admin(user), "works_in_clinic": is_clinic_user(user)}


@register.filter
def format_duration(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


@register.filter
def format_hours(seconds: float) -> str:
    return f"{seconds / 3600:.2f}"


@register.filter
def get_corpus_sources(corpus_id: int) -> QuerySet[Source]:
    return Source.objects.filter(explanations__recording__corpus=corpus_id).distinct()


@register.filter
def format_number(value: float | None, decimal_places: int = 2) -> str:
    return "—" if value is None else f"{value:.{decimal_places}f}"


@register.filter
def format_percent(fraction: float | None) -> str:
    return "—" if fraction is None else f"{fraction:.1%}"


@register.filter
def get_item(mapping: Any, key: Any) -> Any:
    return mapping.get(key, "")


@register.simple_tag
def render_score_inputs(name: str, levels: list[str], selected_value: str) -> SafeString:
    """Render a radio button for each of `levels`. The page's score cursor replaces them in the tab order."""
    radio = '<input type="radio" name="{0}" value="{1}" aria-label="{1} {2}" tabindex="-1" required {3}>'
    return format_html_join(
        "",
        f'<label title="{{2}}">{radio}<span>{{1}}</span></label>',
        (
            (name, score, level, "checked" * (selected_value == str(score)))
            for score, level in enumerate(levels, 1)
        ),
    )


@register.filter
def build_waveform_path(peaks: bytes) -> str:
    """Return an SVG path of height 256, with one vertical line for each of `peaks`."""
    return SafeString("M0 128" + "".join(map(PEAK_PATHS.__getitem__, peaks)))


@register.simple_tag
def render_pause_bands(pauses: list[list[float]], duration_seconds: float) -> SafeString:
    """Render an SVG band for each `[start, end]` in `pauses`, labelled with its duration if that fits."""
    band = '<svg x="{}%" width="{}%"><rect/><rect class="edge"/><text x="50%" y="16">{}</text></svg>'
    bands = []
    for start, end in pauses:
        left, width = 100 * start / duration_seconds, 100 * (end - start) / duration_seconds
        label = f"{int(end - start)}s" if width > MIN_LABELED_PAUSE_PERCENT else ""
        bands.append((f"{left:.2f}", f"{width:.2f}", label))
    return format_html_join("", band, bands)


@register.inclusion_tag("corpora/transcript_segments.html")
def render_transcript(segments: list[dict]) -> dict[str, Any]:
    return {"segments": segments, "speakers": len({segment["speaker"] for segment in segments}) > 1}


@register.simple_tag
def render_distribution(counts: list[int]) -> str:
    total = sum(counts) or 1
    bars = [
        {"count": count, "x": 14 * index, "height": round(24 * count / total, 1)}
        for index, count in enumerate(counts)
    ]
    return render_to_string("studies/results/distribution.html", {"bars": bars})
