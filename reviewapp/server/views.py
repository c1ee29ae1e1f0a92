"""Views that belong to no feature: the home page, pictures, the health check and error pages."""

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from reviewapp.core.web.permissions import SignedInRequest, is_admin, is_clinic_user
from reviewapp.core.web.shortcuts import serve_seekable_file
from reviewapp.models import User
from reviewapp.studies.review import blinding
from reviewapp.studies.review.views.cases import show_next_step


def show_home(request: SignedInRequest) -> HttpResponse:
    if is_admin(request.user):
        return redirect("studies")
    if is_clinic_user(request.user):
        return redirect("visits")
    return show_next_step(request)


def serve_picture(request: SignedInRequest, digest: str) -> HttpResponseBase:
    name = f"{digest}.webp"
    if not is_admin(request.user):
        blinding.check_picture(request.user, name)
    response = serve_seekable_file(request, settings.MEDIA_ROOT / "pictures" / name, "image/webp")
    response["Cache-Control"] = "private, max-age=86400"
    return response


@login_not_required
def check_health(request: HttpRequest) -> HttpResponse:
    User.objects.exists()  # Raises if the database is unavailable.
    return HttpResponse("ok", content_type="text/plain")


def _render_error(request: HttpRequest, status: int, message: str) -> HttpResponse:
    return render(request, "error.html", {"message": message}, status=status)


def handle_bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _render_error(
        request, 400, _("The server cannot accept this request. Check the address, or send less at once.")
    )


def handle_forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _render_error(request, 403, _("Your account cannot open this page."))


def handle_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return _render_error(request, 403, _("This form has expired. Go back, reload the page and try again."))


def handle_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _render_error(request, 404, _("This page does not exist, or is not yours to see."))
