from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from modeling.labels import parse_classes
from modeling.metrics.report import build_report
from reviewapp.management.base import ReportingCommand, build_not_found_error
from reviewapp.templatetags.display import format_number
from reviewapp.training.readers import read_predictions

CLASS_METRICS = ("f1", "sensitivity", "specificity")


class Command(ReportingCommand):
    help = "The paper's statistics for a table of predictions, a row per recording and seed."
    needs_tables = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path)
        parser.add_argument("--classes", default="HC,MCI,AD", help="HC,MCI,AD (the default) or HC,AD.")
        parser.add_argument("--ours", help="The method to test against the others. Default: the first.")

    def handle(self, *args: Any, **options: Any) -> None:
        table = read_predictions(options["file"], parse_classes(options["classes"]))
        methods = list(dict.fromkeys(prediction.method for prediction in table.predictions))
        if (primary_method := options["ours"] or methods[0]) not in methods:
            raise build_not_found_error(primary_method, methods)
        details = {
            "ignored_columns": table.ignored_columns,
            "resampled": "participants",
            "trained_on": table.trained_on_count,
        }
        self.report(asdict(build_report(table.predictions, primary_method)) | details, options)

    def describe(self, result: dict[str, Any]) -> Iterator[str]:
        yield "task\tfigure\tmean\tsd\t95% CI\tparticipants"
        for task, evaluation in result["tasks"].items():
            yield _format_summary(task, evaluation, "accuracy")
            yield _format_summary(task, evaluation, "auroc")
        for group, evaluation in result["votes"].items():
            yield _format_summary(f"{group}/voting".lstrip("/"), evaluation, "accuracy")
        for method, evaluation in result["class_wise"].items():
            yield ""
            yield "\t".join([f"{method} seed 42".strip(), *CLASS_METRICS, *evaluation["classes"], "—"])
            for (label, metrics), counts in zip(
                evaluation["by_class"].items(), evaluation["confusion"], strict=True
            ):
                yield "\t".join(
                    [label, *(format_number(metrics[name], 3) for name in CLASS_METRICS), *map(str, counts)]
                )
        if result["contrasts"]:
            yield "\ntask\tours\ttheirs\ttest\tp\tp_holm"
        for contrast in result["contrasts"]:
            test = contrast["comparison"]
            p_values = ["—" if p is None else f"{p:.3g}" for p in (test["p"], contrast["p_holm"])]
            reason = [test["wilcoxon"]["reason"]] if test["p"] is None else []
            yield "\t".join(
                [
                    contrast["condition"],
                    contrast["ours"],
                    contrast["theirs"],
                    test["test"] or "—",
                    *p_values,
                    *reason,
                ]
            )
        yield ""
        yield _("Resampling unit of the intervals: participants.")
        yield _("Ignored columns: %(names)s") % {"names": ", ".join(result["ignored_columns"]) or "—"}
        if result["trained_on"]:
            yield _("Recordings excluded, because they are marked as trained_on: %(trained_on)d.") % result


def _format_summary(name: str, evaluation: dict[str, Any], key: str) -> str:
    summary = evaluation[key]
    ci = "[{:.3f}, {:.3f}]".format(*summary["ci"]) if summary["ci"] else "—"
    cells = [
        name,
        key,
        format_number(summary["mean"], 3),
        format_number(summary["sd"], 3),
        ci,
        str(evaluation["participants"]),
    ]
    return "\t".join([*cells, summary["reason"] or ""]).rstrip()
