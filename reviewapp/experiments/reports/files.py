"""An experiment's report as files."""

import re
from collections.abc import Iterable, Iterator

from django.utils.translation import gettext as _

from reviewapp.core.tables.writers import FORMATS
from reviewapp.experiments.reports.section import ReportSection

LINK_TAG = re.compile(r"</?a\b[^>]*>")


def iter_report_files(sections: Iterable[ReportSection]) -> Iterator[tuple[str, Iterable[bytes]]]:
    """Yield each file's name and its lazily generated content."""
    for section in sections:
        remarks = [
            [text, *[None] * (len(section.columns) - 1)] for text in (*section.warnings, *section.notes)
        ]
        # A CSV file must stay rectangular, so its warnings are a column instead of trailing rows.
        extra = {_("Warnings"): " ".join(section.warnings)} if section.warnings else {}
        csv_rows = [[*row, *extra.values()] for row in section.rows]
        yield f"{section.key}.csv", FORMATS["csv"].write([*section.columns, *extra], csv_rows)
        yield f"{section.key}.xlsx", FORMATS["xlsx"].write(section.columns, [*section.rows, [], *remarks])
        # Remove the links, which work only on this server.
        yield from (
            (f"{name}.svg", [LINK_TAG.sub("", svg).encode()]) for name, svg in section.figures.items()
        )
