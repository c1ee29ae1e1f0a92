from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from modeling.labels import parse_classes
from modeling.text.decoding import check_encoding
from reviewapp.corpora.importing.previews import build_preview_tables
from reviewapp.corpora.importing.readers.mapping import parse_mapping
from reviewapp.corpora.importing.services.imports import start_import
from reviewapp.management.base import JobCommand
from reviewapp.models import Job
from reviewapp.models.label_rules import LabelSource


class Command(JobCommand):
    help = "Import a corpus, or add to one. The import is atomic."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "path",
            type=Path,
            help="A manifest, a ZIP, a directory that contains a manifest, or a challenge release.",
        )
        parser.add_argument("--name", required=True, help="The corpus's name.")
        parser.add_argument("--classes", help="HC,MCI,AD or HC,AD. Two by default for ADReSS(o), else three.")
        parser.add_argument(
            "--labels",
            type=Path,
            action="append",
            default=[],
            metavar="FILE",
            help="A challenge's labels, scores or speakers, if outside its directory. Can be repeated.",
        )
        for option, metavar, description in (
            (
                "--column",
                "SOURCE=TARGET",
                "Read a heading as a column, such as diagnosis, audio:AFT or ignored.",
            ),
            ("--value", "SOURCE=TARGET", "Read a label or task value as a class, a task, blank or excluded."),
            ("--keep-column", "NAME", "Store a further column as a variable."),
        ):
            parser.add_argument(
                option, action="append", default=[], metavar=metavar, help=f"{description} Can be repeated."
            )
        parser.add_argument(
            "--encoding",
            metavar="NAME",
            help="Of files and ZIP entry names that are neither Unicode nor GBK.",
        )
        parser.add_argument(
            "--label-source",
            choices=LabelSource.values,
            help="What supplies the labels. Beside a diagnosis column, scores do so only if this says so.",
        )
        parser.add_argument("--update", action="store_true", help="Let the manifest change stored values.")
        parser.add_argument("--dry-run", action="store_true", help="Print the preview and write nothing.")

    def start(self, options: dict[str, Any]) -> Job:
        return start_import(
            path=options["path"],
            labels=options["labels"],
            name=options["name"],
            classes=options["classes"] and ",".join(parse_classes(options["classes"])),
            mapping=parse_mapping(
                columns=options["column"], values=options["value"], keep_columns=options["keep_column"]
            ),
            encoding=options["encoding"] and check_encoding(options["encoding"]),
            label_source=options["label_source"],
            update=options["update"],
            dry_run=options["dry_run"],
            queue=options["queue"],
            actor=None,
        )

    def describe(self, result: dict[str, Any]) -> Iterator[str]:
        for table in build_preview_tables(result):
            if not result["corpus"] or table.key != "first-rows":
                yield f"{table.title}:"
                yield from ("  " + " | ".join(row) for row in (table.headings, *table.rows))
        for problem in result["problems"]:
            values = problem | {"column": problem["heading"] or problem["column"]}
            yield _("Row %(row)s, %(column)s: %(message)s") % values if problem["row"] else problem["message"]
        if result["needs_mapping"]:
            yield _(
                "Some headings or values are not standard. Map them with --column, --value and --keep-column."
            )
        if result["new_tasks"]:
            yield f"{_('New tasks')}: {', '.join(result['new_tasks'])}"
        if result["ignored_columns"]:
            yield _("Columns that were not read: %(names)s") % {"names": ", ".join(result["ignored_columns"])}
        if result["releases"]:
            yield _("Read as: %(names)s.") % {"names": ", ".join(result["releases"])}
        for pair in result["pairs"]:
            yield (
                _("Kept %(kept)s, dropped %(dropped)s: the same sound (similarity %(similarity).2f).")
                if pair["similarity"]
                else _("Kept %(kept)s, dropped %(dropped)s: the same speaker, who is in the test set.")
            ) % pair
        yield from result["notes"]
        if not result["problems"]:
            yield (
                _(
                    "Participants: %(participants)d. Recordings: %(recordings)d, of which %(new_recordings)d "
                    "are new. New explanations: %(new_explanations)d."
                )
                % result
            )
            yield (
                _("The import is complete.")
                if result["corpus"]
                else _("No problems. Nothing has been written yet.")
            )
