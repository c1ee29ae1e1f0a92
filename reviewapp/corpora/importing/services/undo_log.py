"""Write in short transactions, and revert all of them if the last one does not commit.

Writers share one lock, so a single transaction for a large import would block every rater.
"""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import batched
from typing import Any

from django.apps import apps
from django.conf import settings
from django.db import Error, connection, transaction
from django.db.models import Max, Model, ProtectedError
from filelock import FileLock, Timeout

from reviewapp.audit.services import record_event
from reviewapp.corpora.importing.services import audio_store
from reviewapp.corpora.importing.services.plans import INSERTION_ORDER
from reviewapp.models import Corpus, LabelChange, Participant, PendingImport, Recording, UndoRecord, Visit

MAX_TRANSACTION_SECONDS = 0.4
# SQLite has no lock queue: a waiting writer retries every 0.1 s.
PAUSE_SECONDS = 0.25
BATCH_SIZE = 200
LOGGED_MODELS: tuple[Any, ...] = (Corpus, *INSERTION_ORDER, LabelChange)
# An inserted row is not reverted if another writer has added a child to it.
CHILD_RELATIONS = {Corpus: "participants", Participant: "visits", Visit: "recordings"}

# A short write. One that updates a stored row returns the unsaved record that reverts it.
type Step = Callable[[], UndoRecord | None]


@contextmanager
def lock_imports(*, blocking: bool = True) -> Iterator[None]:
    """Exclude other imports, and revert an interrupted one. A killed process releases the lock."""
    with FileLock(settings.UPLOADS_DIR.with_suffix(".lock"), blocking=blocking):
        _revert_or_discard_log()
        yield


def recover_interrupted_import() -> None:
    """Delete the rows and audio that a killed import left. Do nothing while an import is writing."""
    with suppress(Timeout), lock_imports(blocking=False):
        audio_store.delete_orphaned_audio()


def write_steps(
    corpus: Corpus, steps: Iterable[Step], *, verify: Callable[[], None], finish: Callable[[], None]
) -> None:
    """Run all of `steps` and then `finish`, or none of them. Call inside `lock_imports`.

    `verify` is called first in each transaction. `finish` is called in the one that commits the import.
    """
    remaining_steps = iter(steps)
    try:
        while True:
            with _open_transaction() as is_expired:
                verify()
                previous_ids, records = _load_max_ids(), []
                for step in remaining_steps:
                    records.append(step())
                    if is_expired():
                        break
                else:
                    finish()
                    PendingImport.objects.all().delete()
                    return
                PendingImport.objects.get_or_create(corpus=corpus)
                ranges = [
                    UndoRecord(model=model._meta.label, first_id=previous_ids[model] + 1, last_id=max_id)
                    for model, max_id in _load_max_ids().items()
                    if max_id > previous_ids[model]
                ]
                UndoRecord.objects.bulk_create([*ranges, *filter(None, records)])
    finally:
        with suppress(Error):  # The next holder of `lock_imports` retries.
            _revert_or_discard_log()


@contextmanager
def _open_transaction() -> Iterator[Callable[[], bool]]:
    """Yield a function that returns whether to commit now. After such a commit, let other writers run."""
    is_nested, has_expired = connection.in_atomic_block, False

    def is_expired() -> bool:
        nonlocal has_expired
        has_expired = not is_nested and time.monotonic() >= deadline
        return has_expired

    with transaction.atomic():
        deadline = time.monotonic() + MAX_TRANSACTION_SECONDS
        yield is_expired
    if has_expired:
        time.sleep(PAUSE_SECONDS)


def _load_max_ids() -> dict[type[Model], int]:
    return {model: model._base_manager.aggregate(id=Max("pk", default=0))["id"] for model in LOGGED_MODELS}


def _revert_or_discard_log() -> None:
    """Empty the undo log, newest record first. Apply the records if their import is still pending."""
    while UndoRecord.objects.exists() or PendingImport.objects.exists():
        with _open_transaction() as is_expired:
            pending = PendingImport.objects.first()
            while records := list(UndoRecord.objects.order_by("-pk")[: 1 if pending else 20]):
                if not pending or _revert_record(records[0]):
                    UndoRecord.objects.filter(pk__gte=records[-1].pk).delete()
                if is_expired():
                    break
            if pending and not UndoRecord.objects.exists():
                PendingImport.objects.all().delete()
                record_event(None, "corpus.import_reverted", f"corpus:{pending.corpus_id}")


def _revert_record(record: UndoRecord) -> bool:
    """Revert up to BATCH_SIZE rows of `record`, and return whether none remain."""
    model = apps.get_model(record.model)
    first_id = max(record.first_id, record.last_id - BATCH_SIZE + 1)
    rows = model._base_manager.filter(pk__range=(first_id, record.last_id))
    if record.old_values:
        # A later edit by another writer takes precedence.
        rows.filter(**record.new_values or {}).update(**record.old_values)
        return True
    if model in CHILD_RELATIONS:
        rows = rows.filter(**{CHILD_RELATIONS[model]: None})
    _delete_unprotected(model, list(rows.values_list("pk", flat=True)))
    UndoRecord.objects.filter(pk=record.pk).update(last_id=first_id - 1)
    return first_id == record.first_id


def _delete_unprotected(model: type[Model], ids: Iterable[int]) -> None:
    """Delete the rows, except those that a protecting foreign key references, such as a shared task."""
    rows = model._base_manager.filter(pk__in=(ids := tuple(ids)))
    directories = [row.directory for row in rows.only("public_id")] if model is Recording else []  # type: ignore[attr-defined]
    try:
        rows.delete()
    except ProtectedError:
        for single_id in batched(ids, 1, strict=True) if len(ids) > 1 else ():
            _delete_unprotected(model, single_id)
    else:
        for directory in directories:
            transaction.on_commit(partial(shutil.rmtree, directory, ignore_errors=True))
