import secrets
import uuid
from datetime import datetime, timedelta

from django.db import models
from django.urls import reverse
from django.utils import timezone

LINK_LIFETIME_HOURS = 12


def new_token() -> str:
    return secrets.token_urlsafe(24)


def new_expiry() -> datetime:
    return timezone.now() + timedelta(hours=LINK_LIFETIME_HOURS)


class Registration(models.Model):
    """A visit that is collected by phone. The row exists only if staff confirmed eligibility and consent."""

    visit = models.OneToOneField("Visit", models.CASCADE, related_name="registration")
    # The key of unsent takes in the phone's storage. Unlike `token`, it never changes.
    public_id = models.UUIDField(default=uuid.uuid4, unique=True)
    language = models.CharField(max_length=2)
    token = models.CharField(max_length=32, unique=True, default=new_token)
    expires_at = models.DateTimeField(default=new_expiry)
    # Set when staff close the link or it is found expired, so that setting the clock back cannot reopen it.
    link_closed = models.BooleanField(default=False)
    # A finished visit accepts no replacement from a phone until staff reopen it.
    finished = models.BooleanField(default=False)
    last_sequence = models.PositiveBigIntegerField(default=0)
    # By task code, the reason why the latest take was rejected.
    rejections = models.JSONField(default=dict)
    confirmed_by = models.ForeignKey("User", models.PROTECT, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-pk"]

    def get_absolute_url(self) -> str:
        return reverse("visit", args=[self.pk])

    @property
    def is_link_valid(self) -> bool:
        return not self.link_closed and self.expires_at > timezone.now()

    @property
    def page_language(self) -> str:
        return "en" if self.language == "en" else "zh-hans"
