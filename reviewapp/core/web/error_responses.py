"""Error responses that need neither the database nor a writable disk."""

import sys

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils.translation import gettext as _

from reviewapp.core.infrastructure_errors import describe_infrastructure_error


def render_minimal_error(request: HttpRequest, status: int, message: str) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": message}, status=status)
    return HttpResponse(render_to_string("500.html", {"message": message}), status=status)


def handle_server_error(request: HttpRequest) -> HttpResponse:
    if outage := describe_infrastructure_error(sys.exception()):
        return render_minimal_error(request, *outage)
    message = _(
        "The server met an error, and this step was not completed. "
        "Try again, and tell your admin if it happens again."
    )
    return render_minimal_error(request, 500, message)
