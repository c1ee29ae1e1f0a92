"""Charts as SVG text, usable as files and inline under a strict content security policy."""

from modeling.figures.bar_chart import Bar, bars, stacked_bars
from modeling.figures.matrix_chart import matrix

__all__ = ["Bar", "bars", "matrix", "stacked_bars"]
