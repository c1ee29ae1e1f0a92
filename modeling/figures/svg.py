"""SVG markup. Styling uses presentation attributes only, and every value is escaped."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from math import ceil

from modeling.figures.text_layout import FONT_SIZE, LINE_HEIGHT

FOREGROUND = "#1a1a1a"
MARGIN = 10
FONT_FAMILY = (
    "Arial, Helvetica, 'Liberation Sans', 'PingFang SC', 'Microsoft YaHei', 'Noto Sans CJK SC', sans-serif"
)
_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def render_element(tag: str, *children: str, **attributes: str | float | None) -> str:
    """Render one element. `children` are markup. Underscores in attribute names become hyphens."""
    markup = "".join(
        f' {name.replace("_", "-")}="{_escape_xml(value) if isinstance(value, str) else round(value, 2)}"'
        for name, value in attributes.items()
        if value is not None
    )
    return f"<{tag}{markup}>{''.join(children)}</{tag}>" if children else f"<{tag}{markup}/>"


def render_text(
    text: str, x: float, y: float, anchor: str = "middle", *, rotated: bool = False, **attributes: str | float
) -> str:
    """Render one line centred on `y`. If `rotated`, it runs bottom to top and is centred on `x`."""
    transform = f"rotate(-90 {x:.2f} {y:.2f})" if rotated else None
    # Vector graphics editors ignore dominant-baseline, so the baseline offset is explicit.
    baseline = y + 0.35 * float(attributes.get("font_size", FONT_SIZE))
    return render_element(
        "text", _escape_xml(text), x=x, y=baseline, text_anchor=anchor, transform=transform, **attributes
    )


def render_paragraph(
    lines: Sequence[str], x: float, y: float, anchor: str = "middle", *, rotated: bool = False
) -> str:
    """Render `lines` as a block, centred in the same way as `render_text` centres one line."""
    offsets = (LINE_HEIGHT * (index - (len(lines) - 1) / 2) for index in range(len(lines)))
    return "".join(
        render_text(line, x + offset, y, anchor, rotated=True)
        if rotated
        else render_text(line, x, y + offset, anchor)
        for line, offset in zip(lines, offsets, strict=True)
    )


def render_line(x1: float, y1: float, x2: float, y2: float, stroke: str = FOREGROUND) -> str:
    return render_element("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=stroke)


def render_rectangle(x: float, y: float, width: float, height: float, fill: str) -> str:
    return render_element(
        "rect", x=x, y=y, width=width, height=height, fill=fill, stroke=FOREGROUND, stroke_width=0.6
    )


def render_group(children: Iterable[str], title: str, href: str | None) -> str:
    """Group the elements of a bar or cell, as a link if `href` is set. `title` is its accessible name."""
    title_element = render_element("title", _escape_xml(title))
    return render_element("a" if href else "g", title_element, *children, href=href or None)


def render_document(children: Iterable[str], width: float, height: float, title: str) -> str:
    width, height = ceil(width), ceil(height)
    return render_element(
        "svg",
        render_element("title", _escape_xml(title)),
        render_element("rect", width=width, height=height, fill="#fff"),
        *children,
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        role="group",  # "img" would hide the links from screen readers
        font_family=FONT_FAMILY,
        font_size=FONT_SIZE,
        fill=FOREGROUND,
    )


def _escape_xml(text: str) -> str:
    return escape(_INVALID_XML_CHARACTER.sub("", text))
