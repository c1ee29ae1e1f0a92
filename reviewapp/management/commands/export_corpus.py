from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from reviewapp.audit.services import record_event
from reviewapp.core.tables.writers import FORMATS
from reviewapp.corpora.queries.manifest_export import build_manifest_table
from reviewapp.management import base
from reviewapp.models import Corpus


class Command(base.Command):
    help = "Print a corpus as a manifest."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument(
            "--output", type=Path, help="Write to this file instead: XLSX for .xlsx, otherwise CSV."
        )

    def handle(self, *args: Any, **options: Any) -> None:
        corpus = base.get_by_name(Corpus.objects.all(), options["name"])
        path = options["output"]
        table_format = FORMATS["xlsx" if path and path.suffix.lower() == ".xlsx" else "csv"]
        record_event(None, "corpus.exported", corpus)
        base.write_output(table_format.write(*build_manifest_table(corpus)), path)
