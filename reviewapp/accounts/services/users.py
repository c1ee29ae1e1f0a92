"""Account creation, passwords and API tokens."""

import hashlib
import secrets

from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.models import Session
from django.db import transaction
from django.utils.crypto import constant_time_compare, get_random_string, salted_hmac
from django.utils.translation import gettext as _
from rest_framework.authtoken.models import Token

from modeling.errors import InvalidInputError, InvalidStateError
from reviewapp.accounts.services import sign_in
from reviewapp.audit.services import record_event
from reviewapp.models import User


def generate_password() -> str:
    """Return a random password without easily confused characters."""
    return "-".join(get_random_string(4, "abcdefghjkmnpqrstuvwxyz23456789") for _group in range(3))


def get_setup_token() -> str | None:
    """Return the token of the link that creates the first admin, or None if an admin exists."""
    if User.objects.filter(role=User.Role.ADMIN).exists():
        return None
    return salted_hmac("first-admin", "", algorithm="sha256").hexdigest()[:32]


def is_setup_token(token: str) -> bool:
    expected = get_setup_token()
    return expected is not None and constant_time_compare(token, expected)


@transaction.atomic
def create_first_admin(*, token: str, username: str, password: str) -> User:
    if not is_setup_token(token):
        raise InvalidStateError(_("This link has already been used."))
    return create_user(username=username, role=User.Role.ADMIN, password=password, actor=None)


@transaction.atomic
def create_user(
    *, username: str, role: str, password: str, temporary: bool = False, actor: User | None
) -> User:
    username = User.normalize_username(username)
    if User.objects.filter(username__iexact=username).exists():
        raise InvalidInputError(_("The user name “%(name)s” is taken.") % {"name": username})
    user = User(username=username, role=role, temporary_password=temporary)
    user.set_password(password)
    user.save()
    record_event(actor, "user.created", user)
    return user


@transaction.atomic
def set_password(*, user: User, password: str, temporary: bool = False, actor: User | None) -> None:
    """Set the password, which invalidates the sessions of `user`."""
    user.set_password(password)
    user.temporary_password = temporary
    user.save(update_fields=["password", "temporary_password"])
    record_event(actor, "user.password_set", user)


@transaction.atomic
def reset_password(*, user: User, actor: User | None) -> str:
    """Set and return a temporary password. Also revoke the API token, which may be compromised."""
    password = generate_password()
    set_password(user=user, password=password, temporary=True, actor=actor)
    sign_in.unlock_user(user=user, actor=actor)
    revoke_token(user=user, actor=actor)
    return password


@transaction.atomic
def set_active(*, user: User, active: bool, actor: User | None) -> None:
    if user == actor:
        raise InvalidStateError(_("You cannot disable your own account."))
    # Checked under the write lock, so that two admins cannot disable each other.
    if actor and not User.objects.filter(pk=actor.pk, is_active=True).exists():
        raise InvalidStateError(_("Your account has been disabled, so nothing was changed."))
    user.is_active = active
    user.save(update_fields=["is_active"])
    record_event(actor, "user.enabled" if active else "user.disabled", user)
    if not active:
        # Delete the token and sessions, so that enabling the account does not restore them.
        revoke_token(user=user, actor=actor)
        for session in Session.objects.all():
            if session.get_decoded().get(SESSION_KEY) == str(user.pk):
                session.delete()


@transaction.atomic
def issue_token(*, user: User, actor: User | None) -> str:
    """Replace the API token of `user`, and return the new one."""
    if user.role != User.Role.ADMIN:
        raise InvalidStateError(_("Only admins can use the API."))
    Token.objects.filter(user=user).delete()
    record_event(actor, "user.token_issued", user)
    token = secrets.token_hex(20)
    Token.objects.create(user=user, key=hash_token(token))
    return token


@transaction.atomic
def revoke_token(*, user: User, actor: User | None) -> None:
    if Token.objects.filter(user=user).delete()[0]:
        record_event(actor, "user.token_revoked", user)


def hash_token(token: str) -> str:
    """Return the stored form of `token`. With 160 random bits, it needs no salt and no slow hash."""
    return hashlib.blake2s(token.encode(), digest_size=20).hexdigest()
