"""The printed report: one A4 page, in Chinese."""

from math import ceil
from pathlib import Path

from django.conf import settings
from django.contrib.staticfiles import finders
from django.template.loader import render_to_string
from django.utils import timezone, translation

from reviewapp.clinic.queries.screening_result import ScreeningResult
from reviewapp.explanations.rendering import flatten_explanation, render_characters
from reviewapp.models import Finding, Screening

STYLESHEET_PATH = "clinic/report.css"
# Line counts are of the lines that the fixed text leaves free. Lengths are in Chinese characters.
LINE_COUNT, HEADING_LINE_COUNT = 50, 2
LINE_LENGTH, FORMATTED_LINE_LENGTH, TAG_LENGTH, OMISSION_NOTICE_LENGTH = 60, 50, 14, 26


def render_report_page(result: ScreeningResult, screening: Screening | None, *, as_file: bool = False) -> str:
    """Render the report. `screening=None` leaves the participant blank; `as_file` inlines the CSS."""
    with translation.override("zh-hans"):
        caution_line_count = sum(ceil(len(caution) / LINE_LENGTH) for caution in result.cautions)
        line_count = (LINE_COUNT - caution_line_count) // len(result.findings) - HEADING_LINE_COUNT
        context = {
            "result": result,
            "rows": [(finding, *_fit_explanation(finding, line_count)) for finding in result.findings],
            "screening": screening,
            "date": screening.job.finished_at if screening else timezone.now(),
            "style": Path(str(finders.find(STYLESHEET_PATH))).read_text("utf-8") if as_file else None,
            "demo": settings.DEMO,
        }
        return render_to_string("clinic/screening/report.html", context)


def _fit_explanation(finding: Finding, line_count: int) -> tuple[bool, str, str]:
    """Return `(is_formatted, beginning, end)` for an explanation that has `line_count` lines of the page.

    It keeps its Markdown layout if that fits. Otherwise it is one paragraph of HTML, `beginning`. If that is
    still too long, the middle is omitted and `end` holds the conclusion.
    """
    tag_count = finding.trained_on + finding.cut + finding.contradicts + len(finding.problems)
    # Latin letters are about half as wide.
    width_factor = 1.7 if finding.explanation.isascii() else 1
    source_lines = [line for line in finding.explanation.splitlines() if line.strip()]
    formatted_line_count = sum(
        # A table cell has only its column's share of the width.
        ceil(len(line) * max(1, line.count("|") - 1) / (FORMATTED_LINE_LENGTH * width_factor))
        for line in source_lines
    )
    if formatted_line_count + ceil(tag_count * TAG_LENGTH / LINE_LENGTH) <= line_count:
        return True, "", ""
    characters = flatten_explanation(finding.explanation)
    capacity = line_count * LINE_LENGTH - TAG_LENGTH * tag_count
    if len(characters) <= capacity * width_factor:
        return False, render_characters(characters), ""
    half = int((capacity - OMISSION_NOTICE_LENGTH) * width_factor / 2)
    return False, render_characters(characters[:half]), render_characters(characters[-half:])
