from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _

from reviewapp.audit.blocklist import find_restored_participants
from reviewapp.backup.restoration import restore_backup
from reviewapp.management.base import ReportingCommand
from reviewapp.models import Corpus, Recording, User


class Command(ReportingCommand):
    help = "Verify a backup, then load it into a site that holds no corpus and no account."
    needs_tables = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--withdrawals",
            type=Path,
            metavar="FILE",
            help="The withdrawals.json of the site that this one replaces.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        backup = restore_backup(archive_path=options["file"], blocklist_path=options["withdrawals"])
        result = {
            "made_at": timezone.localtime(backup.at).isoformat(" ", "seconds"),
            "corpora": Corpus.objects.count(),
            "recordings": Recording.objects.count(),
            "accounts": User.objects.count(),
            "damaged_file_count": backup.damaged_file_count,
            "withdrawn": [
                f"{participant.corpus}/{participant.code}" for participant in find_restored_participants()
            ],
        }
        self.report(result, options)

    def describe(self, result: dict[str, Any]) -> Iterator[str]:
        yield (
            _(
                "Restored the site as of %(made_at)s. Corpora: %(corpora)d. "
                "Recordings: %(recordings)d. Accounts: %(accounts)d."
            )
            % result
        )
        if result["damaged_file_count"]:
            yield (
                _("Files that were missing or damaged when this backup was made: %(damaged_file_count)d.")
                % result
            )
        for name in result["withdrawn"]:
            yield _("A restore brought back a participant who had withdrawn. Erase them again:") + f" {name}"
