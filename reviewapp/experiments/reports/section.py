import re
from dataclasses import dataclass, field, replace
from typing import Any

from django.utils.translation import gettext as _

from modeling.figures import Bar
from modeling.figures.svg import MARGIN, render_document, render_paragraph
from modeling.figures.text_layout import LINE_HEIGHT, wrap_text


@dataclass
class ReportSection:
    """A table and its figures."""

    key: str
    title: str
    columns: list[str]
    rows: list[list[Any]] = field(default_factory=list)  # None denotes an undefined value.
    links: list[str] = field(default_factory=list)  # The URL of each row's recordings.
    figures: dict[str, str] = field(default_factory=dict)  # SVG, by file name
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add_row(self, link: str, *cells: Any) -> None:
        self.rows.append(list(cells))
        self.links.append(link)

    def add_label_warning(self, warning: str) -> ReportSection:
        """Return a copy with `warning` as its first warning and as a caption of each figure."""
        figures = {name: _add_caption(svg, self.title, warning) for name, svg in self.figures.items()}
        return replace(self, figures=figures, warnings=[warning, *self.warnings])


def _add_caption(svg: str, title: str, caption: str) -> str:
    width, height = map(int, re.findall(r'viewBox="0 0 (\d+) (\d+)"', svg)[0])
    lines = wrap_text(caption, width - 2 * MARGIN)
    caption_height = LINE_HEIGHT * len(lines)
    paragraph = render_paragraph(lines, MARGIN, height + caption_height / 2, "start")
    return render_document([svg, paragraph], width, height + caption_height + MARGIN, title)


def get_mean_sd_headings(name: str) -> list[str]:
    """Return distinct column headings for the mean and the SD of `name`."""
    return [name, name + " " + _("SD")]


def build_sd_bar(mean: float | None, sd: float | None, link: str) -> Bar:
    return Bar(mean, None if mean is None or sd is None else (mean - sd, mean + sd), link)
