"""A fixed-window request limit, counted in the memory of the web process."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from reviewapp.core.web.error_responses import render_minimal_error

# Requests per window. The review page saves a draft at most four times a second.
PER_ACCOUNT = 3000
# Behind a proxy, all anonymous clients share one address.
PER_ADDRESS = 6000
WINDOW_SECONDS = 60


class RateLimitMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response, self.lock = get_response, threading.Lock()
        self.counts, self.window_end = Counter[object](), 0.0

    def __call__(self, request: HttpRequest) -> HttpResponse:
        user_id = request.user.pk
        if not (
            wait_seconds := self._count_request(
                user_id or request.META.get("REMOTE_ADDR"), signed_in=bool(user_id)
            )
        ):
            return self.get_response(request)
        message = _("Too many requests. Try again in %(seconds)d s.") % {"seconds": wait_seconds}
        response = render_minimal_error(request, 429, message)
        response["Retry-After"] = wait_seconds
        return response

    def _count_request(self, client: object, *, signed_in: bool) -> int:
        """Count a request. Return the seconds that `client` must wait, or 0 if it is within the limit."""
        with self.lock:
            if (now := time.monotonic()) >= self.window_end:
                self.counts, self.window_end = Counter(), now + WINDOW_SECONDS
            self.counts[client] += 1
            allowed = self.counts[client] <= (PER_ACCOUNT if signed_in else PER_ADDRESS)
            return 0 if allowed else math.ceil(self.window_end - now)
