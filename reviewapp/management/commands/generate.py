from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from django.utils.translation import gettext as _

from reviewapp.management.base import JobCommand, get_by_name
from reviewapp.models import Corpus, Job, Run
from reviewapp.training.queries.data_warnings import (
    format_warnings,
)
from reviewapp.training.services import predictions


class Command(JobCommand):
    help = "Predict and explain with a trained run. The explanations become a source."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--run", type=int, required=True, help="The run's number.")
        parser.add_argument("--corpus", required=True)
        parser.add_argument(
            "--split", choices=predictions.SPLIT_CHOICES, help="Default: test, or all if there is none."
        )
        parser.add_argument("--source", default="", help="The new source's name. Default: run-NUMBER.")
        parser.add_argument("--max-new-tokens", type=int)

    def start(self, options: dict[str, Any]) -> Job:
        return predictions.start_generation(
            run=get_by_name(Run.objects.all(), options["run"], "pk"),
            corpus=get_by_name(Corpus.objects.all(), options["corpus"]),
            split=options["split"],
            source_name=options["source"],
            max_new_tokens=options["max_new_tokens"],
            queue=options["queue"],
            actor=None,
        )

    def describe(self, result: dict[str, Any]) -> Iterator[str]:
        yield from super().describe(result)
        labels = {
            "source": _("Source"),
            "trained_on": _("Participant seen in training"),
            "cut": _("Cut short"),
            "contradicts": _("Text argues for another category"),
        }
        yield from (f"{label}: {result[key]}" for key, label in labels.items() if result[key])
        yield from format_warnings({"same_code": result["same_code"]})
