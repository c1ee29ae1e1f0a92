"""Audit trail queries. Names are resolved when read and never stored, so a withdrawal erases them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

from django.apps import apps
from django.db.models import CharField, Q, QuerySet, Value
from django.db.models.functions import Cast, Concat
from django.utils import timezone

from reviewapp.audit.actions import ACTIONS
from reviewapp.models import AuditEvent

BATCH_SIZE = 2000
PARTICIPANT_CODE_FIELDS = {
    "participant": "code",
    "visit": "participant__code",
    "recording": "visit__participant__code",
    "screening": "visit__participant__code",
    "submission": "assignment__case__recording__visit__participant__code",
}
NAME_FIELDS = PARTICIPANT_CODE_FIELDS | {
    "recording": "code",
    "submission": "assignment__case__recording__code",
    "user": "username",
    "backup": "path",
    "speechtask": "code",
    **dict.fromkeys(("corpus", "study", "source", "experiment"), "name"),
}


class AuditEntry(NamedTuple):
    at: str
    actor: str
    action: str
    description: str
    subject: str
    name: str
    detail: str


def build_participant_filter(code: str) -> Q:
    """Return a filter for the events of participant `code`, in any corpus."""
    condition = Q()
    for table, field in PARTICIPANT_CODE_FIELDS.items():
        subject = Concat(Value(f"{table}:"), Cast("pk", CharField()))
        condition |= Q(subject__in=_get_queryset(table).filter(**{field: code}).values_list(subject))
    return condition


def iter_entries(events: QuerySet[AuditEvent]) -> Iterator[AuditEntry]:
    # Translate eagerly, because a download is streamed after the request's language is deactivated.
    descriptions = {action: str(text) for kind in ACTIONS.values() for action, text in kind.items()}
    return _resolve_entries(
        events.values_list("at", "actor", "action", "subject", "detail").iterator(BATCH_SIZE), descriptions
    )


def _resolve_entries(events: Iterator[tuple], descriptions: dict[str, str]) -> Iterator[AuditEntry]:
    zone = timezone.get_current_timezone()
    for batch in batched(events, BATCH_SIZE, strict=False):
        names = _load_names({event[3] for event in batch})
        for at, actor, action, subject, detail in batch:
            local_time = at.astimezone(zone).isoformat(" ", "seconds")
            yield AuditEntry(
                local_time,
                actor,
                action,
                descriptions.get(action, action),
                subject,
                names.get(subject, ""),
                detail,
            )


def _load_names(subjects: set[str]) -> dict[str, str]:
    ids = defaultdict(list)
    for subject in subjects:
        table, _colon, pk = subject.partition(":")
        ids[table].append(pk)
    return {
        f"{table}:{pk}": name
        for table in ids.keys() & NAME_FIELDS.keys()
        for pk, name in _get_queryset(table).filter(pk__in=ids[table]).values_list("pk", NAME_FIELDS[table])
    }


def _get_queryset(table: str) -> QuerySet:
    return apps.get_model("reviewapp", table).objects.order_by()
