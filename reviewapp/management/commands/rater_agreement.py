from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from modeling.metrics.agreement import agreement
from reviewapp.management.base import ReportingCommand
from reviewapp.studies.results.readers.rating_table import parse_scale, read_ratings
from reviewapp.templatetags.display import format_number

COEFFICIENTS = ("alpha_ordinal", "ac2_quadratic", "percent_agreement")


class Command(ReportingCommand):
    help = "Agreement between raters for a table of item, rater, score."
    needs_tables = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path)
        parser.add_argument("--scale", default="1-5", help="The lowest and highest score. Default: 1-5.")

    def handle(self, *args: Any, **options: Any) -> None:
        scale = parse_scale(options["scale"])
        table = read_ratings(options["file"], scale)
        estimates = asdict(agreement(table.ratings, scale, table.participants))
        result = estimates | {name: estimates[name]["value"] for name in COEFFICIENTS}
        result |= {key: {name: estimates[name][key] for name in COEFFICIENTS} for key in ("ci", "reason")}
        result |= {"resampled": "participants" if table.participants else "items", "skipped": table.skipped}
        self.report(result | {"ignored_columns": table.ignored_columns}, options)

    def describe(self, result: dict[str, Any]) -> Iterator[str]:
        yield "figure\tvalue\t95% CI"
        for name in COEFFICIENTS:
            ci = "[{:.4f}, {:.4f}]".format(*result["ci"][name]) if result["ci"][name] else "—"
            yield "\t".join([name, format_number(result[name], 4), ci, result["reason"][name] or ""]).rstrip()
        yield (
            _(
                "Ratings: %(ratings)d. Raters: %(raters)d. Items: %(items)d, of which %(shared_items)d "
                "have several raters. Rows without a score: %(skipped)d."
            )
            % result
        )
        if result["resampled"] == "participants":
            yield _("Intervals resample participants.")
        else:
            yield _(
                "Intervals resample items, because the table has no participant_id column. They are too "
                "narrow if a participant has several items."
            )
        if result["ignored_columns"]:
            yield _("Ignored columns: %(names)s.") % {"names": ", ".join(result["ignored_columns"])}
        yield _(
            "Where scores crowd at one end, alpha can be low although raters agree, and AC2 is generous, "
            "so read both beside the share of identical scores."
        )
