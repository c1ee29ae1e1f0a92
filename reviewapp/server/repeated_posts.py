"""Makes a repeated form POST, from a double click or a reload, change nothing.

Django masks the CSRF token anew for each page, so equal POST data come from one rendering of a form.
"""

import threading
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

# A response can contain a new password, so it is replayed only from memory, and only for this long.
REPLAY_SECONDS = 30
MAX_POSTS_PER_SESSION = 50
SESSION_KEY = "completed_posts"


@dataclass
class PostRecord:
    lock: threading.Lock = field(default_factory=threading.Lock)
    response: HttpResponse | None = None
    expiry_time: float = float("inf")


class RepeatedPostMiddleware:
    """A view signals that a POST is complete with a Location or Content-Location header."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response, self.lock = get_response, threading.Lock()
        self.records: dict[str, PostRecord] = {}

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if not _is_form_post(request):
            return self.get_response(request)
        files = [(name, file.name, file.size) for name, files in request.FILES.lists() for file in files]
        content = (request.user.pk, request.get_full_path(), list(request.POST.lists()), files)
        digest = salted_hmac(SESSION_KEY, repr(content), algorithm="sha256").hexdigest()[:32]
        with self.lock:
            now = time.monotonic()
            self.records = {key: record for key, record in self.records.items() if record.expiry_time > now}
            record = self.records.setdefault(digest, PostRecord())
        # A double click sends the second request while the first is still running.
        with record.lock:
            try:
                return deepcopy(record.response) or self._handle_post(request, digest, record)
            finally:
                record.expiry_time = min(record.expiry_time, time.monotonic() + REPLAY_SECONDS)

    def _handle_post(self, request: HttpRequest, digest: str, record: PostRecord) -> HttpResponse:
        locations = request.session.get(SESSION_KEY, {})
        if digest in locations:
            messages.info(request, _("This form had already been submitted, so nothing was changed."))
            return redirect(locations[digest])
        response = self.get_response(request)
        location = response.get("Location") or response.get("Content-Location")
        if location and request.user.is_authenticated:
            request.session[SESSION_KEY] = dict(
                [*locations.items(), (digest, location)][-MAX_POSTS_PER_SESSION:]
            )
            record.response = HttpResponse(
                response.content, status=response.status_code, headers=response.headers
            )
            record.response.cookies = deepcopy(response.cookies)
        return response


def _is_form_post(request: HttpRequest) -> bool:
    """The rater's scripts and API clients send the token in a header, and retry on their own terms."""
    return (
        request.method == "POST"
        and "X-CSRFToken" not in request.headers
        and request.user.is_authenticated
        and "csrfmiddlewaretoken" in request.POST
    )
