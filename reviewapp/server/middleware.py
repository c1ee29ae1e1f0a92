from collections.abc import Callable
from typing import cast

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import translation

from reviewapp.accounts.sessions import SessionStore
from reviewapp.audit.services import record_access, record_event
from reviewapp.core.web.shortcuts import is_fragment_request, is_page_request
from reviewapp.models import User

Handler = Callable[[HttpRequest], HttpResponse]


def disable_caching(get_response: Handler) -> Handler:
    """Keep patient data out of browser and proxy caches, unless the view sets Cache-Control."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.setdefault("Cache-Control", "private, no-store")
        return response

    return middleware


def activate_language(get_response: Handler) -> Handler:
    """Activate the language in the language cookie, or else LANGUAGE_CODE. Ignore Accept-Language."""

    def middleware(request: HttpRequest) -> HttpResponse:
        language = request.COOKIES.get(settings.LANGUAGE_COOKIE_NAME)
        with translation.override(
            language if language in dict(settings.LANGUAGES) else settings.LANGUAGE_CODE
        ):
            return get_response(request)

    return middleware


def convert_fragment_redirects(get_response: Handler) -> Handler:
    """Turn a redirect into HX-Redirect, so that the browser opens the sign-in page as a full page."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if is_fragment_request(request) and isinstance(response, HttpResponseRedirect):
            return HttpResponse(status=204, headers={"HX-Redirect": response.url})
        return response

    return middleware


def extend_session(get_response: Handler) -> Handler:
    """Extend the session by SESSION_COOKIE_AGE after a successful navigation or POST, but not a poll."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        is_user_action = request.method == "POST" or is_page_request(request)
        if is_user_action and response.status_code < 400 and request.user.is_authenticated:
            cast(SessionStore, request.session).extend_expiry()
        return response

    return middleware


def require_password_change(get_response: Handler) -> Handler:
    """Redirect a user who has a temporary password to the password change form."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if isinstance(request.user, User) and request.user.temporary_password:
            allowed_paths = map(reverse, ("change_password", "login", "logout", "set_language"))
            if request.path not in allowed_paths:
                return redirect("change_password")
        return get_response(request)

    return middleware


def audit_exports(get_response: Handler) -> Handler:
    """Record every download and API read. The query string is omitted: it may contain a participant code."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        # REST framework sets `request.user` for token authentication while the view runs.
        if response.status_code == 200 and isinstance(request.user, User):
            if response.get("Content-Disposition", "").startswith("attachment"):
                record_event(request.user, "file.downloaded", request.path)
            elif request.method == "GET" and request.path.startswith("/api/"):
                record_access(request.user, "api.read", request.path)
        return response

    return middleware
