"""Grouped bar charts with error bars, and stacked bar charts of counts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from modeling.figures import svg
from modeling.figures.axes import Axes, compute_ticks
from modeling.figures.fills import build_fills
from modeling.figures.text_layout import estimate_width

VALUE_FONT_SIZE = 11
UNDEFINED_LABEL = "—"
# A chart with more bars uses narrow bars and rotated value labels.
MAX_WIDE_BAR_COUNT = 18


@dataclass(frozen=True)
class Bar:
    """A `value` of None is undefined and is drawn as a dash. `error` holds both ends of the error bar."""

    value: float | None
    error: tuple[float, float] | None = None
    href: str | None = None

    @property
    def plotted_values(self) -> tuple[float, ...]:
        return () if self.value is None else (self.value, *(self.error or ()))


# Maps each series name to one Bar or number per group. A series named "" has no legend entry.
Series = Mapping[str, Sequence[Bar | float | None]]


def bars(
    groups: Sequence[str],
    series: Series,
    y_label: str,
    y_range: tuple[float, float] | None = None,
    *,
    title: str = "",
    decimals: int = 2,
) -> str:
    """Render grouped bars. The y axis covers every value, and `y_range` if given or else 0."""
    bars_by_group = _group_bars(groups, series)
    all_bars = [bar for row in bars_by_group for bar in row]
    axis_values = [*(y_range or [0]), *(value for bar in all_bars for value in bar.plotted_values)]
    label_width = max(
        (estimate_width(_format_value(bar.value, decimals), VALUE_FONT_SIZE) for bar in all_bars), default=0
    )
    rotate_labels = len(all_bars) > MAX_WIDE_BAR_COUNT
    bar_width = 15 if rotate_labels else max(32, label_width + 4)
    definitions, fills = build_fills(len(series), (groups, series, y_label, title))
    axes = Axes(
        groups,
        list(zip(series, fills, strict=True)),
        y_label,
        compute_ticks(min(axis_values), max(axis_values), integer=decimals == 0),
        min_group_width=bar_width * len(series) + 18,
        top_padding=(label_width if rotate_labels else VALUE_FONT_SIZE) + 8,
    )
    elements = [definitions]
    for group_index, (group, row) in enumerate(zip(groups, bars_by_group, strict=True)):
        for series_index, (name, bar, fill) in enumerate(zip(series, row, fills, strict=True)):
            x = axes.get_x(group_index) + bar_width * (series_index - (len(series) - 1) / 2)
            children = _render_bar(
                bar, axes, x, bar_width, fill, _format_value(bar.value, decimals), rotate_labels
            )
            elements.append(svg.render_group(children, _format_tooltip(group, name, bar, decimals), bar.href))
    return axes.render_chart(elements, title or y_label)


def stacked_bars(groups: Sequence[str], series: Series, y_label: str, *, title: str = "") -> str:
    """Render stacked counts, with the first series at the bottom and each group's total above its stack."""
    bars_by_group = _group_bars(groups, series)
    max_total = max((sum(bar.value or 0 for bar in row) for row in bars_by_group), default=0)
    bar_width = max(48, estimate_width(f"{max_total:.0f}", VALUE_FONT_SIZE) + 16)
    definitions, fills = build_fills(len(series), (groups, series, y_label, title, "stacked"))
    legend = list(zip(series, fills, strict=True))
    ticks = compute_ticks(0, max_total, integer=True)
    axes = Axes(
        groups, legend, y_label, ticks, min_group_width=bar_width + 24, top_padding=VALUE_FONT_SIZE + 8
    )
    elements = [definitions]
    for group_index, (group, row) in enumerate(zip(groups, bars_by_group, strict=True)):
        x, total = axes.get_x(group_index), 0.0
        for (name, fill), bar in zip(legend, row, strict=True):
            if not bar.value:
                continue
            bottom, top = axes.get_y(total), axes.get_y(total := total + bar.value)
            children = [svg.render_rectangle(x - bar_width / 2, top, bar_width, bottom - top, fill)]
            if bottom - top >= VALUE_FONT_SIZE + 4 and len(series) > 1:
                children += _render_boxed_label(_format_value(bar.value, 0), x, (top + bottom) / 2)
            elements.append(svg.render_group(children, _format_tooltip(group, name, bar, 0), bar.href))
        label = _format_value(total if any(bar.plotted_values for bar in row) else None, 0)
        elements.append(
            svg.render_text(label, x, axes.get_y(total) - 9, font_size=VALUE_FONT_SIZE, font_weight="bold")
        )
    return axes.render_chart(elements, title or y_label)


def _group_bars(groups: Sequence[str], series: Series) -> list[list[Bar]]:
    """Transpose `series` to [group][series]. Raise ValueError if a series' length differs from `groups`."""
    return [
        [value if isinstance(value, Bar) else Bar(value) for value in row[1:]]
        for row in zip([None] * len(groups), *series.values(), strict=True)
    ]


def _render_bar(
    bar: Bar, axes: Axes, x: float, width: float, fill: str, label: str, rotate_label: bool
) -> Iterator[str]:
    baseline = min(axes.get_y(0), axes.bottom)
    if bar.value is None:
        yield svg.render_text(label, x, baseline - 9, font_size=VALUE_FONT_SIZE)
        return
    value_y = axes.get_y(bar.value)
    yield svg.render_rectangle(x - width / 2, min(value_y, baseline), width, abs(baseline - value_y), fill)
    if bar.error:
        low, high = map(axes.get_y, bar.error)
        whisker = f"M{x - 4:.2f} {low:.2f}h8m-4 0V{high:.2f}m-4 0h8"
        # A white outline separates the error bar from the hatching.
        yield svg.render_element("path", d=whisker, fill="none", stroke="#fff", stroke_width=2.6)
        yield svg.render_element("path", d=whisker, fill="none", stroke=svg.FOREGROUND, stroke_width=1.2)
    top = min(baseline, axes.get_y(max(bar.plotted_values)))
    if rotate_label:
        yield svg.render_text(label, x, top - 4, "start", rotated=True, font_size=VALUE_FONT_SIZE)
    else:
        yield svg.render_text(label, x, top - 9, font_size=VALUE_FONT_SIZE)


def _render_boxed_label(label: str, x: float, y: float) -> list[str]:
    width = estimate_width(label, VALUE_FONT_SIZE) + 6
    return [
        svg.render_element("rect", x=x - width / 2, y=y - 6.5, width=width, height=13, rx=2, fill="#fff"),
        svg.render_text(label, x, y, font_size=VALUE_FONT_SIZE),
    ]


def _format_tooltip(group: str, series_name: str, bar: Bar, decimals: int) -> str:
    tooltip = f"{' · '.join(filter(None, (group, series_name)))}: {_format_value(bar.value, decimals)}"
    bounds = ", ".join(_format_value(bound, decimals) for bound in bar.plotted_values[1:])
    return f"{tooltip} [{bounds}]" if bounds else tooltip


def _format_value(value: float | None, decimals: int) -> str:
    return UNDEFINED_LABEL if value is None else f"{value:z.{decimals}f}".replace("-", "−")
