"""Fill patterns with a colour and a hatching, distinguishable with colour blindness and in greyscale."""

import hashlib

from modeling.figures.svg import FOREGROUND, render_element

# The Okabe-Ito palette, with grey instead of black.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#f0e442", "#cc79a7", "#56b4e9", "#d55e00", "#bbbbbb")
# Each hatching is path data for an 8 x 8 tile.
RISING, FALLING = "M-2 2l4-4M0 8l8-8M6 10l4-4", "M-2 6l4 4M0 0l8 8M6-2l4 4"
HATCHINGS = ("", RISING, "M0 4h8", "M1 2h2M5 6h2", FALLING, RISING + FALLING, "M4 0v8", "M0 4h8M4 0v8")


def build_fills(series_count: int, chart_key: object) -> tuple[str, list[str]]:
    """Return a <defs> element and each series' `fill` value.

    Pattern ids contain a hash of `chart_key`, so that charts on the same page do not share ids.
    """
    prefix = "fill-" + hashlib.sha256(ascii(chart_key).encode()).hexdigest()[:8]
    pattern_ids = [f"{prefix}-{index}" for index in range(series_count)]
    patterns = []
    for index, pattern_id in enumerate(pattern_ids):
        # Each cycle through the colours offsets the hatchings, so that combinations do not repeat.
        cycle, colour_index = divmod(index, len(COLOURS))
        tile = render_element("rect", width=8, height=8, fill=COLOURS[colour_index])
        if hatching := HATCHINGS[(colour_index + cycle) % len(HATCHINGS)]:
            tile += render_element("path", d=hatching, stroke=FOREGROUND, stroke_opacity=0.55, fill="none")
        patterns.append(
            render_element("pattern", tile, id=pattern_id, width=8, height=8, patternUnits="userSpaceOnUse")
        )
    return render_element("defs", *patterns), [f"url(#{pattern_id})" for pattern_id in pattern_ids]
