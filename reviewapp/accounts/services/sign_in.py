"""Password verification. Failures are counted by user name, because a hospital may share one address."""

from datetime import timedelta

from django.contrib.auth.backends import ModelBackend
from django.contrib.sessions.backends.db import SessionStore
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from modeling.errors import InvalidStateError
from reviewapp.audit.services import record_event
from reviewapp.models import Lockout, User

MAX_ATTEMPTS = 5
LOCK_MINUTES = 15


def sign_in_user(*, username: str, password: str) -> User | None:
    if user := verify_credentials(username=username, password=password):
        record_event(user, "user.signed_in", user)
        SessionStore.clear_expired()
    return user


def verify_credentials(*, username: str, password: str) -> User | None:
    """Return the user if `password` is correct. An unknown `username` is locked out like an existing one."""
    # Count before the slow hash, so that concurrent guesses cannot exceed MAX_ATTEMPTS.
    failures = _count_attempt(username)
    if user := ModelBackend().authenticate(None, username, password):
        Lockout.objects.filter(name=_hash_username(username)).delete()
        return user
    account = User.objects.filter(username__iexact=username).first() or ""
    record_event(None, "user.sign_in_failed", account)
    if failures == MAX_ATTEMPTS:
        record_event(None, "user.locked", account)
        raise _build_lockout_error()
    return None


def list_locked_users() -> list[User]:
    names = set(_filter_recent_lockouts().filter(failures__gte=MAX_ATTEMPTS).values_list("name", flat=True))
    return [user for user in User.objects.all() if _hash_username(user.username) in names]


@transaction.atomic
def unlock_user(*, user: User, actor: User | None) -> None:
    if _filter_recent_lockouts().filter(name=_hash_username(user.username)).delete()[0]:
        record_event(actor, "user.unlocked", user)


@transaction.atomic
def _count_attempt(username: str) -> int:
    Lockout.objects.exclude(pk__in=_filter_recent_lockouts()).delete()
    lockout = Lockout.objects.get_or_create(name=_hash_username(username))[0]
    if lockout.failures >= MAX_ATTEMPTS:
        raise _build_lockout_error()
    lockout.failures += 1
    lockout.save()
    return lockout.failures


def _filter_recent_lockouts() -> QuerySet[Lockout]:
    now, duration = timezone.now(), timedelta(minutes=LOCK_MINUTES)
    # The upper bound keeps a clock that was set back from extending a lockout indefinitely.
    return Lockout.objects.filter(last_failure__gt=now - duration, last_failure__lt=now + duration)


def _hash_username(username: str) -> str:
    # Convert both ways, because a database may match ı with I, and therefore with i.
    return salted_hmac("lockout", username.upper().lower(), algorithm="sha256").hexdigest()


def _build_lockout_error() -> InvalidStateError:
    return InvalidStateError(
        _(
            "Too many failed attempts with this user name. Wait %(minutes)d minutes, or ask an admin to "
            "unlock it."
        )
        % {"minutes": LOCK_MINUTES}
    )
