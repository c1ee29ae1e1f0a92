from argparse import ArgumentParser
from typing import Any

from reviewapp.management import base
from reviewapp.models import Corpus
from reviewapp.providers.services.permissions import allow_host, forbid_host


class Command(base.Command):
    help = (
        "Allow a corpus to be sent to an external service. The provider's terms and the participants' "
        "consent must both allow it. The choice is audited."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--corpus", required=True)
        parser.add_argument("--host", required=True, help="The service's host, as in its base URL.")
        parser.add_argument("--withdraw", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        update_permission = forbid_host if options["withdraw"] else allow_host
        update_permission(
            corpus=base.get_by_name(Corpus.objects.all(), options["corpus"]),
            host=options["host"].lower(),
            actor=None,
        )
