from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from django.utils.translation import gettext as _

from modeling.errors import InvalidStateError
from reviewapp.management.base import ReportingCommand, get_by_name
from reviewapp.models import Corpus
from reviewapp.withdrawal.messages import (
    describe_erased_data,
    describe_remaining_data,
    get_not_compacted_message,
)
from reviewapp.withdrawal.services import withdrawal


class Command(ReportingCommand):
    help = "Erase a participant for good. Without --erase, only say what that would do."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("participant", help="The participant's code.")
        parser.add_argument("--corpus", required=True, metavar="NAME")
        parser.add_argument("--erase", action="store_true", help="Do it. This cannot be undone.")

    def handle(self, *args: Any, **options: Any) -> None:
        corpus, erase = get_by_name(Corpus.objects.all(), options["corpus"]), options["erase"]
        self.outcome = withdrawal.withdraw_by_code(
            corpus=corpus, code=options["participant"], erase=erase, actor=None
        )
        self.report({"erased": erase, **self.outcome.as_dict()}, options)
        if erase and not self.outcome.compacted:
            raise InvalidStateError(get_not_compacted_message())

    def describe(self, result: dict[str, Any]) -> Iterator[str]:
        yield from describe_erased_data(self.outcome)
        yield from describe_remaining_data(self.outcome)
        yield (
            _("The participant has been erased.")
            if result["erased"]
            else _("Nothing was erased. To go on, add --erase.")
        )
