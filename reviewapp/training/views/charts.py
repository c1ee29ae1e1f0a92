"""Training curves as inline SVG."""

from collections.abc import Mapping, Sequence

from django.template.loader import render_to_string

WIDTH, HEIGHT = 420, 170


def render_epoch_curves(
    series: Mapping[str, Sequence[float]], *, epochs: int, y_max: float | None = None
) -> str:
    """Return a line chart of `series` by epoch. The second line is dashed, to be distinct without colour."""
    y_max = y_max or max(max(values) for values in series.values()) * 1.05 or 1

    def compute_x(epoch: int) -> float:
        return round(WIDTH * (epoch - 0.5) / epochs, 1)

    lines = {
        name: [
            (compute_x(epoch), round(HEIGHT * (1 - value / y_max), 1))
            for epoch, value in enumerate(values, 1)
        ]
        for name, values in series.items()
    }
    context = {
        "lines": lines,
        "x_ticks": [(compute_x(epoch), epoch) for epoch in range(1, epochs + 1, -(-epochs // 10))],
        "y_ticks": [(HEIGHT * (1 - step / 4), f"{y_max * step / 4:.2f}") for step in range(5)],
    }
    return render_to_string("training/curves.html", context)
