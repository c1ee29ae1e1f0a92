from argparse import ArgumentParser
from typing import Any

from reviewapp.explanations.services import sources
from reviewapp.management import base
from reviewapp.models import Source


class Command(base.Command):
    help = "Record whether a source saw the true label. A blinded study shows those that did last."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("source", help="The source's name.")
        parser.add_argument("answer", choices=("yes", "no"), help="If you do not know, yes.")

    def handle(self, *args: Any, **options: Any) -> None:
        source = base.get_by_name(Source.objects.all(), options["source"])
        sources.set_saw_label(answers={source: options["answer"] == "yes"}, actor=None)
