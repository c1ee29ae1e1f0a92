from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.template.defaultfilters import filesizeformat
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, InvalidStateError
from reviewapp.backup.creation import create_backup, prune_backups
from reviewapp.health.queries import describe_damage, describe_damaged_file
from reviewapp.management.base import ReportingCommand
from reviewapp.models import Recording


class Command(ReportingCommand):
    help = "Write the database, the recordings and the runs to one new file. The site can stay in use."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--prune",
            metavar="PATTERN",
            help="If no file is damaged, delete old .tar files beside FILE whose names match PATTERN.",
        )
        parser.add_argument(
            "--keep", type=int, default=7, metavar="COUNT", help="Undamaged backups that --prune keeps (7)."
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if options["keep"] < 1:
            raise InvalidInputError(_("--keep is %(keep)d, but must be at least 1.") % options)
        result, pruned = create_backup(target=options["file"]), []
        if options["prune"] and not result.damaged_files:
            directory = Path(result.backup.path).parent
            pruned = prune_backups(directory=directory, pattern=options["prune"], keep_count=options["keep"])
        recordings = Recording._base_manager.select_related("corpus").only("code", "corpus__name")
        without_audio = sorted(recordings.in_bulk(result.without_audio).items())
        output = {
            "file": result.backup.path,
            "bytes": result.backup.size,
            "without_audio": [f"{recording.corpus}/{recording.code}" for _pk, recording in without_audio],
            "damaged_files": [asdict(file) for file in result.damaged_files],
            "pruned": [str(path) for path in pruned],
        }
        self.report(output, options)
        if result.damaged_files:
            raise InvalidStateError(describe_damage(result.backup))

    def describe(self, result: dict[str, Any]) -> Iterator[str]:
        yield from map(describe_damaged_file, result["damaged_files"])
        for name in result["without_audio"]:
            yield _("The audio of %(name)s is missing or damaged.") % {"name": name}
        for path in result["pruned"]:
            yield _("Deleted %(path)s.") % {"path": path}
        yield _("Wrote %(file)s (%(size)s). It holds patient data and is not encrypted.") % {
            "file": result["file"],
            "size": filesizeformat(result["bytes"]),
        }
