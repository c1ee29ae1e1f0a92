from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from reviewapp.management.base import ReportingCommand
from reviewapp.withdrawal.messages import get_consent_message
from reviewapp.withdrawal.services.consent import record_consent


class Command(ReportingCommand):
    help = "Record that a withdrawn participant has consented again, which unblocks their code and audio."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("participant", help="The participant's code.")
        parser.add_argument("--corpus", required=True, metavar="NAME")

    def handle(self, *args: Any, **options: Any) -> None:
        record_ids = record_consent(corpus_name=options["corpus"], code=options["participant"], actor=None)
        self.report({"withdrawals": record_ids}, options)

    def describe(self, result: dict[str, Any]) -> Iterator[str]:
        yield get_consent_message()
