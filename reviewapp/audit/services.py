"""Writes to the audit trail."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Model
from django.utils import timezone

from reviewapp.models import AuditEvent, User

ACCESS_INTERVAL = timedelta(minutes=30)


def record_event(actor: User | None, action: str, subject: Model | str, detail: str = "") -> None:
    """Append an event. Call this inside the transaction that makes the change."""
    AuditEvent.objects.create(**_build_fields(actor, action, subject), detail=detail)


def record_access(actor: User, action: str, subject: Model | str) -> None:
    """Append an event unless an equal one is within ACCESS_INTERVAL, as with range or page requests."""
    now = timezone.now()
    # The upper bound keeps a clock that was set back from suppressing events.
    recent = AuditEvent.objects.filter(
        **_build_fields(actor, action, subject), at__gt=now - ACCESS_INTERVAL, at__lt=now + ACCESS_INTERVAL
    )
    # Check before the transaction too, so that a repeated access never waits for the write lock.
    if not recent.exists():
        with transaction.atomic():
            if not recent.exists():
                record_event(actor, action, subject)


def _build_fields(actor: User | None, action: str, subject: Model | str) -> dict[str, str]:
    name = subject if isinstance(subject, str) else f"{subject._meta.model_name}:{subject.pk}"
    return {"actor": actor.username if actor else "", "action": action, "subject": name}
