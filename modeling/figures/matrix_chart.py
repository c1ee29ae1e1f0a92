"""A heat map of counts, such as a confusion matrix, shaded by each cell's fraction of its row."""

from collections.abc import Sequence

from modeling.figures import svg
from modeling.figures.axes import MAX_LABEL_WIDTH
from modeling.figures.svg import MARGIN
from modeling.figures.text_layout import LINE_HEIGHT, estimate_width, measure_widest_word, wrap_text

LIGHTEST_RGB, DARKEST_RGB = (247, 251, 255), (8, 69, 148)
# From this row fraction upwards, white text has more contrast with the cell than black text.
WHITE_TEXT_THRESHOLD = 0.74


def matrix(
    rows: Sequence[str],
    columns: Sequence[str],
    counts: Sequence[Sequence[int]],
    hrefs: Sequence[Sequence[str | None]] | None = None,
    *,
    row_title: str = "",
    column_title: str = "",
    title: str = "",
) -> str:
    """Render each of `counts` with its percentage of the row, linked to the matching entry of `hrefs`."""
    label_widths = (max(measure_widest_word(column), estimate_width(column) / 2) + 16 for column in columns)
    cell_width = min(max([64, *label_widths]), MAX_LABEL_WIDTH)
    row_labels = [wrap_text(row, MAX_LABEL_WIDTH) for row in rows]
    column_labels = [wrap_text(column, cell_width - 8) for column in columns]
    cell_height = max([56, *(LINE_HEIGHT * len(lines) + 8 for lines in row_labels)])
    y_title = wrap_text(row_title, cell_height * len(rows))
    x_title = wrap_text(column_title, cell_width * len(columns))
    row_label_width = max((estimate_width(line) for lines in row_labels for line in lines), default=0)
    left = MARGIN + LINE_HEIGHT * len(y_title) + row_label_width + 16
    top = MARGIN + LINE_HEIGHT * (len(x_title) + max(map(len, column_labels), default=0)) + 12
    right, bottom = left + cell_width * len(columns), top + cell_height * len(rows)
    elements = [
        svg.render_paragraph(x_title, (left + right) / 2, MARGIN + LINE_HEIGHT * len(x_title) / 2),
        svg.render_paragraph(
            y_title, MARGIN + LINE_HEIGHT * len(y_title) / 2, (top + bottom) / 2, rotated=True
        ),
    ]
    column_centres = [left + cell_width * (index + 0.5) for index in range(len(columns))]
    for x, lines in zip(column_centres, column_labels, strict=True):
        elements.append(svg.render_paragraph(lines, x, top - 5 - LINE_HEIGHT * len(lines) / 2))
    for row_index, (row, lines, row_counts) in enumerate(zip(rows, row_labels, counts, strict=True)):
        y = top + cell_height * (row_index + 0.5)
        elements.append(svg.render_paragraph(lines, left - 8, y, "end"))
        for column_index, (column, count) in enumerate(zip(columns, row_counts, strict=True)):
            cell = _render_cell(
                count, sum(row_counts), column_centres[column_index], y, cell_width, cell_height
            )
            href = hrefs[row_index][column_index] if hrefs else None
            elements.append(svg.render_group(cell, f"{row} → {column}: {count}", href))
    outline = svg.render_element(
        "path", d=f"M{left:.2f} {top}H{right:.2f}V{bottom}H{left:.2f}z", fill="none", stroke=svg.FOREGROUND
    )
    title = title or " → ".join(filter(None, (row_title, column_title)))
    return svg.render_document([*elements, outline], right + MARGIN, bottom + MARGIN, title)


def _render_cell(count: int, row_total: int, x: float, y: float, width: float, height: float) -> list[str]:
    fraction = count / row_total if row_total else 0
    channels = zip(LIGHTEST_RGB, DARKEST_RGB, strict=True)
    fill = "#" + bytes(round(light + (dark - light) * fraction) for light, dark in channels).hex()
    text_colour = "#fff" if fraction >= WHITE_TEXT_THRESHOLD else "#000"
    return [
        svg.render_element(
            "rect", x=x - width / 2, y=y - height / 2, width=width, height=height, fill=fill, stroke="#fff"
        ),
        svg.render_text(str(count), x, y - 7, fill=text_colour, font_size=15, font_weight="bold"),
        svg.render_text(f"{fraction:.0%}" if row_total else "—", x, y + 10, fill=text_colour, font_size=11),
    ]
