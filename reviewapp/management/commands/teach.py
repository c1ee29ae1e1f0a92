from argparse import ArgumentParser
from typing import Any

from reviewapp.explanations.services import teaching
from reviewapp.management.base import JobCommand, get_by_name
from reviewapp.models import Corpus, Job


class Command(JobCommand):
    help = "Generate a two-stage teacher explanation for each recording. Run it again to resume."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--corpus", required=True)
        parser.add_argument("--source", default=teaching.DEFAULT_SOURCE, help="Default: %(default)s.")

    def start(self, options: dict[str, Any]) -> Job:
        corpus = get_by_name(Corpus.objects.all(), options["corpus"])
        return teaching.start_teaching(
            corpus=corpus, source_name=options["source"], queue=options["queue"], actor=None
        )
