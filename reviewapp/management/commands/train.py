from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from django.utils.translation import gettext as _

from modeling.settings import CHOICES, SCALAR_FIELDS, Settings, validate_new_run
from reviewapp.management.base import JobCommand, format_failures, get_by_name
from reviewapp.models import Job, Source
from reviewapp.templatetags.display import format_number
from reviewapp.training.queries.data_warnings import (
    format_warnings,
)
from reviewapp.training.queries.datasets import CorpusSubset
from reviewapp.training.services import runs


class Command(JobCommand):
    help = "Train one run and test it. The same command resumes a run that was interrupted."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--corpus",
            action="append",
            required=True,
            metavar="NAME[:TASK]",
            help="Repeat it to train jointly.",
        )
        parser.add_argument(
            "--targets", metavar="SOURCE", help="The explanations to learn, if there is a choice."
        )
        parser.add_argument(
            "--model",
            action="append",
            default=[],
            metavar="ROLE=NAME",
            help="A pretrained model's name or directory.",
        )
        for field in SCALAR_FIELDS.values():
            option = "--" + field.name.replace("_", "-")
            parser.add_argument(
                option,
                type=field.type,
                default=field.default,
                choices=CHOICES.get(field.name),
                help="Default: %(default)s.",
            )

    def start(self, options: dict[str, Any]) -> Job:
        models = {role: name for role, _equals, name in (value.partition("=") for value in options["model"])}
        validate_new_run(values := {name: options[name] for name in SCALAR_FIELDS})
        return runs.start_training(
            subsets=[CorpusSubset.parse(name) for name in options["corpus"]],
            settings=Settings(models=models, **values),
            targets=get_by_name(Source.objects.all(), options["targets"]) if options["targets"] else None,
            queue=options["queue"],
            actor=None,
        ).job

    def describe(self, result: dict[str, Any]) -> Iterator[str]:
        yield _("Run %(number)d") % {"number": result["run"]}
        for row in result["test"]["conditions"]:
            metrics = {name: format_number(row[name], 3) for name in ("accuracy", "auroc")}
            yield _(
                "%(corpus)s:%(task)s test set (%(recordings)d): accuracy %(accuracy)s, AUROC %(auroc)s"
            ) % (row | metrics)
        if readers := result["test"]["readers"]:
            yield f"{_('The categories were read out of the explanations by:')} {', '.join(readers)}"
        yield from format_warnings(result["test"] | result["data"])
        yield from format_failures(result)
