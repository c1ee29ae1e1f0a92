from argparse import ArgumentParser
from collections.abc import Iterable
from typing import Any

from django.utils.translation import gettext as _

from reviewapp.management.base import JobCommand, format_failures, get_by_name
from reviewapp.models import Corpus, Job
from reviewapp.redecoding.services import RedecodingArguments, start_redecoding


class Command(JobCommand):
    help = "List the recordings that lost a channel or track, and decode their originals again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--corpus", required=True)
        parser.add_argument(
            "--apply", action="store_true", help="Decode them again. Default: only list them."
        )
        parser.add_argument(
            "--confirm",
            default="",
            metavar="KEYS",
            help="The studies, runs and screenings whose audio may change, such as study:1,run:2.",
        )
        parser.add_argument(
            "--delete-transcripts",
            action="store_true",
            help="Delete the changed recordings' machine transcripts.",
        )

    def start(self, options: dict[str, Any]) -> Job:
        arguments = RedecodingArguments(
            corpus=get_by_name(Corpus.objects.all(), options["corpus"]),
            apply=options["apply"],
            confirmed=options["confirm"].replace(",", " ").split(),
            delete_transcripts=options["delete_transcripts"],
        )
        return start_redecoding(arguments, actor=None, queue=options["queue"])

    def describe(self, result: dict[str, Any]) -> Iterable[str]:
        yield from format_failures(result)
        for entry in result["recordings"]:
            dependents = ", ".join("{name} ({key})".format(**dependent) for dependent in entry["dependents"])
            state = _("Decoded again") if entry["redecoded"] else _("Unchanged")
            yield f"{entry['recording']}\t{state}\t{dependents}"
        counts = {"count": len(result["recordings"]), "done": result["done"]}
        yield _("Recordings that lost a channel or track: %(count)d. Decoded again: %(done)d.") % counts
        if any(not (entry["redecoded"] or entry["dependents"]) for entry in result["recordings"]):
            yield _("To decode those that are not in use, repeat the command with --apply.")
        if result["unconfirmed"]:
            message = _("To also change those in use, add: --apply --confirm %(references)s")
            yield message % {"references": result["unconfirmed"]}
