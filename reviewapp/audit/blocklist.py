"""The keyed hashes that prevent a withdrawn participant from being added again."""

import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, InvalidStateError
from modeling.nesting import parse_json
from modeling.storage import open_file_atomically
from reviewapp.models import Backup, Participant, WithdrawalRecord
from reviewapp.models.operations import hash_audio, hash_code

EXPORT_FILENAME = "withdrawals.json"
EXPORTED_FIELDS = (
    *("public_id", "created_at", "corpus_name", "participant_number"),
    *("key", "code_digest", "audio_digests", "has_new_consent"),
)


class Blocklist:
    """The withdrawals without new consent, loaded with one query.

    A code is blocked only in its own corpus, because corpora reuse codes. An audio file is blocked in all.
    """

    def __init__(self) -> None:
        # Records normally share one key. Those merged during a restore may have another.
        self.record_ids: dict[str, dict[str, int]] = defaultdict(dict)
        for record in WithdrawalRecord.objects.filter(has_new_consent=False):
            digests = [record.code_digest, *record.audio_digests]
            self.record_ids[record.key] |= dict.fromkeys(digests, record.pk)

    def get_error(self, *, corpus_name: str = "", code: str = "", sha256: str = "") -> str | None:
        """Return a message if the participant `code`, or the audio file with `sha256`, is blocked."""
        for key, record_ids in self.record_ids.items():
            if code and (record_id := record_ids.get(hash_code(key, corpus_name, code))):
                message = _("This participant has withdrawn (withdrawal %(id)d).")
            elif sha256 and (record_id := record_ids.get(hash_audio(key, sha256))):
                message = _("This audio belongs to a participant who has withdrawn (withdrawal %(id)d).")
            else:
                continue
            remedy = _("Leave them out, or have an admin record new consent on the Withdrawals page.")
            return f"{message % {'id': record_id}} {remedy}"
        return None


def check_not_withdrawn(*, corpus_name: str = "", code: str = "", sha256: str = "") -> None:
    """Raise InvalidStateError if `code` or `sha256` is blocked. Call inside the transaction that adds it."""
    if error := Blocklist().get_error(corpus_name=corpus_name, code=code, sha256=sha256):
        raise InvalidStateError(error)


def find_restored_participants() -> list[Participant]:
    """Return the withdrawn participants whose rows came back with an older backup."""
    erased_ids = WithdrawalRecord.objects.values("participant_number")
    candidates, blocklist = Participant.objects.filter(pk__in=erased_ids), Blocklist()
    return [
        participant
        for participant in candidates.select_related("corpus").order_by("pk")
        if blocklist.get_error(corpus_name=participant.corpus.name, code=participant.code)
    ]


def get_export_path(archive: Path) -> Path:
    return archive.with_name(f"{archive.name}.{EXPORT_FILENAME}")


def export_blocklist() -> None:
    """Write the blocklist to the data directory and beside each backup, wherever that is writable."""
    if not (records := list(WithdrawalRecord.objects.order_by("pk").values(*EXPORTED_FIELDS))):
        return
    content = json.dumps(records, default=str).encode()
    archives = filter(os.path.isfile, Backup.objects.values_list("path", flat=True))
    for path in {settings.DATA_DIR / EXPORT_FILENAME, *(get_export_path(Path(name)) for name in archives)}:
        with suppress(OSError), open_file_atomically(path) as file:
            Path(file.name).chmod(0o600)
            file.write(content)


def import_blocklist(path: Path) -> None:
    """Add the withdrawals and consents that `export_blocklist` wrote to `path`. Call inside a transaction."""
    try:
        for fields in parse_json(path.read_bytes()):
            values = {name: fields[name] for name in EXPORTED_FIELDS} | {"is_compacted": True}
            record, _created = WithdrawalRecord.objects.get_or_create(values, public_id=fields["public_id"])
            record.has_new_consent |= fields["has_new_consent"]
            record.save()
    except ValueError, KeyError, TypeError, ValidationError, IntegrityError:
        raise InvalidInputError(_("%(path)s is not a valid list of withdrawals.") % {"path": path}) from None
