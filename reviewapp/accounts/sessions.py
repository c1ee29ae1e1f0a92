"""Database sessions that expire `SESSION_COOKIE_AGE` seconds after the last activity."""

from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.backends import db
from django.contrib.sessions.models import Session
from django.utils import timezone

SESSION_ROWS = Session.objects.values_list("session_data", "expire_date")
MIN_EXTENSION = timedelta(minutes=1)


class SessionStore(db.SessionStore):
    expire_date: datetime | None = None

    def load(self) -> dict[str, Any]:
        for session_data, expire_date in SESSION_ROWS.filter(pk=self.session_key):
            if expire_date > timezone.now():
                self.expire_date = expire_date
                return self.decode(session_data)
        return super().load()

    def extend_expiry(self) -> None:
        """Update `expire_date` only, because `save` could overwrite a concurrent request's session data."""
        expire_date = timezone.now() + timedelta(seconds=settings.SESSION_COOKIE_AGE)
        if self.expire_date and self.expire_date < expire_date - MIN_EXTENSION:
            Session.objects.filter(pk=self.session_key).update(expire_date=expire_date)
