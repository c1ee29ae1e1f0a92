"""Role checks. Admins and clinic staff see labels or test scores, so their accounts cannot rate."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponseBase

from reviewapp.models import User

View = Callable[..., HttpResponseBase]


class SignedInRequest(HttpRequest):
    user: User


def is_admin(user: object) -> bool:
    return isinstance(user, User) and user.role == User.Role.ADMIN


def is_clinic_user(user: object) -> bool:
    return isinstance(user, User) and user.role in (User.Role.ADMIN, User.Role.STAFF)


def _require_role(has_role: Callable[[object], bool], view: View) -> View:
    @wraps(view)
    def call_view(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        if not has_role(request.user):
            raise PermissionDenied
        return view(request, **arguments)

    return call_view


require_admin = partial(_require_role, is_admin)
require_clinic_user = partial(_require_role, is_clinic_user)
