"""Store an import's plan, and verify under the write lock that it is still valid."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched
from typing import Any

from django.core.cache import cache
from django.db import transaction
from django.db.models import Max, Model
from django.utils.translation import gettext as _

from modeling.errors import InvalidStateError
from reviewapp.audit.blocklist import Blocklist
from reviewapp.audit.services import record_event
from reviewapp.corpora.importing.services import duplicates, undo_log
from reviewapp.corpora.importing.services.plans import INSERTION_ORDER, ImportPlan, RowUpdate
from reviewapp.corpora.services.corrections import record_label_change
from reviewapp.models import Corpus, Explanation, Participant, Recording, Transcript, UndoRecord, User, Visit

MAX_BATCH_CHARACTERS = 200_000
RULE_FIELDS = ("classes", "label_source", "education_variable", "score_thresholds")


class StalePlanError(InvalidStateError):
    """Another writer changed a row that the plan is based on."""

    def __init__(self) -> None:
        super().__init__(_("The corpus changed while the import was being saved. Import it again."))


class PlanWriter:
    """Construct this in the snapshot in which `plan` was computed."""

    def __init__(self, plan: ImportPlan, actor: User | None) -> None:
        self.plan, self.corpus, self.actor = plan, plan.corpus, actor
        self.max_ids = {
            model: model._base_manager.aggregate(id=Max("pk", default=0))["id"]
            for model in (Participant, Recording)
        }

    def write_plan(self, duplicate_groups: Sequence[list[str]], finish: Callable[[], None]) -> None:
        """Write the plan completely or not at all. `finish` is called in the last transaction."""

        def commit_import() -> None:
            record_event(self.actor, "corpus.imported", self.corpus)
            finish()
            if has_new_text:  # Cached results assume that a stored text never changes.
                transaction.on_commit(cache.clear)

        has_new_text = any(isinstance(row, Transcript | Explanation) for row in self.plan.updates)
        steps = list(self._build_steps(duplicate_groups))
        undo_log.write_steps(self.corpus, steps, verify=self._verify_rule, finish=commit_import)

    def _build_steps(self, duplicate_groups: Sequence[list[str]]) -> Iterator[undo_log.Step]:
        yield self._verify_no_additions if self.corpus.pk else self.corpus.save
        for model in INSERTION_ORDER:
            for rows in _split_into_batches(self.plan.new_rows[model]):
                yield partial(self._insert_rows, model, rows)
        for original_code, *codes in duplicate_groups:
            for batch in batched(codes, undo_log.BATCH_SIZE, strict=False):
                yield partial(duplicates.mark_duplicates, self.corpus, original_code, batch)
        for row, update in self.plan.updates.items():
            yield partial(self._update_row, row, update)
        for subject, details in self.plan.audit_details.items():
            action = f"{subject._meta.model_name}.updated_by_import"
            yield partial(record_event, self.actor, action, subject, "; ".join(details))

    def _verify_rule(self) -> None:
        expected = tuple(getattr(self.corpus, name) for name in RULE_FIELDS)
        stored = Corpus.objects.filter(name=self.corpus.name).values_list(*RULE_FIELDS).first()
        if stored != (expected if self.corpus.pk else None):
            raise StalePlanError

    def _verify_no_additions(self) -> None:
        """A new participant's code or a new recording's audio has not been compared with the manifest."""
        for model, max_id in self.max_ids.items():
            if model._base_manager.filter(corpus=self.corpus, pk__gt=max_id).exists():
                raise StalePlanError

    def _insert_rows(self, model: Any, rows: list[Any]) -> None:
        """Constraints detect a conflicting insert and a deleted parent, so only the blocklist is checked."""
        if model in (Participant, Recording):
            get_error = partial(Blocklist().get_error, corpus_name=self.corpus.name)
            if any(
                get_error(sha256=row.sha256) if model is Recording else get_error(code=row.code)
                for row in rows
            ):
                raise StalePlanError
        model.objects.bulk_create(rows)

    def _update_row(self, row: Model, update: RowUpdate) -> UndoRecord:
        if update.unused_filter and Recording.objects.filter(**update.unused_filter).filter_in_use().exists():
            raise StalePlanError
        if isinstance(row, Recording):
            row.task_id = row.task.pk  # A new task had no primary key when it was assigned.
        new_values = {name: getattr(row, name) for name in update.old_values}
        rows = type(row)._base_manager.filter(pk=row.pk, **_omit_segments(update.old_values))
        if not rows.update(**new_values):
            raise StalePlanError
        if isinstance(row, Visit) and row.label != update.old_values["label"]:
            record_label_change(row, update.old_values["label"], self.actor)
        changed_names = [name for name, value in new_values.items() if value != update.old_values[name]]
        return UndoRecord(
            model=row._meta.label,
            first_id=row.pk,
            last_id=row.pk,
            participant_id=update.participant_id,
            old_values={name: update.old_values[name] for name in changed_names},
            new_values=_omit_segments({name: new_values[name] for name in changed_names}),
        )


def _omit_segments(values: dict[str, Any]) -> dict[str, Any]:
    """Return the values to compare in SQL. SQLite compares JSON as text, so its formatting would matter."""
    return {name: value for name, value in values.items() if name != "segments"}


def _split_into_batches(rows: list[Any]) -> Iterator[list[Any]]:
    """Yield batches that are limited both in row count and in text length."""
    start = character_count = 0
    for end, row in enumerate(rows, 1):
        character_count += len(getattr(row, "text", ""))
        if end == len(rows) or end - start == undo_log.BATCH_SIZE or character_count > MAX_BATCH_CHARACTERS:
            yield rows[start:end]
            start, character_count = end, 0
