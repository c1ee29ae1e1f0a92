from argparse import ArgumentParser
from typing import Any

from modeling.errors import InvalidStateError
from reviewapp.management import base
from reviewapp.models import WithdrawalRecord
from reviewapp.withdrawal.messages import get_not_compacted_message
from reviewapp.withdrawal.services.withdrawal import compact_erased_data


class Command(base.Command):
    help = "Rewrite the database's files, so that they contain no deleted data. Writers wait meanwhile."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--if-pending", action="store_true", help="Only if a withdrawal requires it.")

    def handle(self, *args: Any, **options: Any) -> None:
        is_required = (
            not options["if_pending"] or WithdrawalRecord.objects.filter(is_compacted=False).exists()
        )
        if is_required and not compact_erased_data(may_block_writers=True):
            raise InvalidStateError(get_not_compacted_message())
