"""The layout of a bar chart: its legend, axes and axis labels."""

import math
from collections.abc import Iterable, Iterator, Sequence

from modeling.figures import svg
from modeling.figures.svg import MARGIN
from modeling.figures.text_layout import LINE_HEIGHT, estimate_width, measure_widest_word, wrap_text

PLOT_HEIGHT = 240
MIN_PLOT_WIDTH = 260
MAX_LABEL_WIDTH = 130
SWATCH_SIZE = 16


def compute_ticks(low: float, high: float, *, integer: bool = False) -> list[float]:
    """Return about six round tick values whose range contains `low` and `high`."""
    min_step = (high - low or 1) / 6
    magnitude = 10.0 ** math.floor(math.log10(min_step))
    step = max(
        next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= min_step), integer
    )
    first, last = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
    return [round(index * step, 12) for index in range(first, max(last, first + 1) + 1)]


class Axes:
    """Maps groups and values to coordinates, and renders everything except the bars.

    `legend` holds (series name, fill) pairs. `top_padding` reserves height for labels above the last tick.
    """

    def __init__(
        self,
        groups: Sequence[str],
        legend: Sequence[tuple[str, str]],
        y_label: str,
        ticks: Sequence[float],
        *,
        min_group_width: float,
        top_padding: float,
    ) -> None:
        self.ticks = ticks
        decimals = next(count for count in range(13) if all(round(tick, count) == tick for tick in ticks))
        self.tick_labels = [f"{tick:.{decimals}f}".replace("-", "−") for tick in ticks]
        self.y_label_lines = wrap_text(y_label, PLOT_HEIGHT)
        self.left = (
            MARGIN + LINE_HEIGHT * len(self.y_label_lines) + max(map(estimate_width, self.tick_labels)) + 14
        )
        # The width at which every group label fits on about two lines without a split word.
        label_width = max(
            (max(measure_widest_word(group), estimate_width(group) / 2 + LINE_HEIGHT) for group in groups),
            default=0,
        )
        self.group_width = max(
            min_group_width, min(label_width, MAX_LABEL_WIDTH) + 12, MIN_PLOT_WIDTH / max(len(groups), 1)
        )
        self.right = self.left + self.group_width * max(len(groups), 1)
        self.group_labels = [wrap_text(group, self.group_width - 10) for group in groups]
        self.legend_elements, legend_bottom = self._render_legend(legend)
        self.top = legend_bottom + top_padding
        self.bottom = self.top + PLOT_HEIGHT

    def get_x(self, group_index: int) -> float:
        return self.left + self.group_width * (group_index + 0.5)

    def get_y(self, value: float) -> float:
        return self.bottom - PLOT_HEIGHT * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])

    def render_chart(self, elements: Iterable[str], title: str) -> str:
        """Return the SVG document, with `elements` drawn over the axes."""
        height = self.bottom + 6 + LINE_HEIGHT * max(map(len, self.group_labels), default=0) + MARGIN
        children = [*self.legend_elements, *self._render_axes(), *elements]
        return svg.render_document(children, self.right + MARGIN, height, title)

    def _render_legend(self, entries: Sequence[tuple[str, str]]) -> tuple[list[str], float]:
        """Return the legend's elements and the y coordinate of its bottom edge."""
        elements: list[str] = []
        x, y, bottom = self.left, float(MARGIN), float(MARGIN)
        for name, fill in entries:
            if not (lines := wrap_text(name, self.right - self.left - SWATCH_SIZE - 6)):
                continue
            entry_width = SWATCH_SIZE + 6 + max(map(estimate_width, lines))
            if x > self.left and x + entry_width > self.right:
                x, y = self.left, bottom
            elements += [
                svg.render_rectangle(x, y, SWATCH_SIZE, SWATCH_SIZE, fill),
                svg.render_paragraph(lines, x + SWATCH_SIZE + 6, y + LINE_HEIGHT * len(lines) / 2, "start"),
            ]
            x, bottom = x + entry_width + 12, max(bottom, y + LINE_HEIGHT * len(lines) + 6)
        return elements, bottom

    def _render_axes(self) -> Iterator[str]:
        for tick, label in zip(self.ticks, self.tick_labels, strict=True):
            y = self.get_y(tick)
            yield svg.render_line(self.left, y, self.right, y, svg.FOREGROUND if tick == 0 else "#e4e4e4")
            yield svg.render_line(self.left - 4, y, self.left, y)
            yield svg.render_text(label, self.left - 7, y, "end")
        yield svg.render_line(self.left, self.top, self.left, self.bottom)
        yield svg.render_line(self.left, self.bottom, self.right, self.bottom)
        label_x = MARGIN + LINE_HEIGHT * len(self.y_label_lines) / 2
        yield svg.render_paragraph(self.y_label_lines, label_x, self.top + PLOT_HEIGHT / 2, rotated=True)
        for index, lines in enumerate(self.group_labels):
            yield svg.render_paragraph(
                lines, self.get_x(index), self.bottom + 6 + LINE_HEIGHT * len(lines) / 2
            )
