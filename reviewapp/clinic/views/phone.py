"""The participant's page. The link's token is its only credential, and exposes no score or label."""

from functools import wraps

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import render
from django.utils import timezone, translation
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from reviewapp.clinic.forms import TakeForm
from reviewapp.clinic.queries import protocol
from reviewapp.clinic.services import collection, takes
from reviewapp.core.web.permissions import View
from reviewapp.core.web.shortcuts import serve_seekable_file
from reviewapp.models import Registration


def require_visit_link(view: View) -> View:
    """Call `view` in the participant's language, with the registration and the step `code` or all steps."""

    @login_not_required
    @wraps(view)
    def call_view(request: HttpRequest, token: str, code: str | None = None) -> HttpResponseBase:
        collection.close_expired_links()
        registration = Registration.objects.filter(token=token).first()
        if registration is None or not registration.is_link_valid:
            return render(request, "clinic/collection/expired.html", status=404)
        with translation.override(registration.page_language):
            steps = protocol.build_collection_steps(registration.visit.participant.corpus)
            if code and code not in steps:
                raise Http404
            return view(request, registration, steps[code] if code else list(steps.values()))

    return call_view


@require_visit_link
def show_phone_page(
    request: HttpRequest, registration: Registration, steps: list[protocol.CollectionStep]
) -> HttpResponse:
    context = {
        "registration": registration,
        "steps": steps,
        "now": timezone.now().isoformat(timespec="milliseconds"),
        "recorded_tasks": list(takes.get_latest_takes(registration.visit)),
    }
    return render(request, "clinic/collection/phone.html", context)


@require_visit_link
def serve_step_picture(
    request: HttpRequest, registration: Registration, step: protocol.CollectionStep
) -> HttpResponseBase:
    if not step.picture:
        raise Http404
    return serve_seekable_file(request, settings.MEDIA_ROOT / "pictures" / step.picture, "image/webp")


@require_visit_link
def serve_step_clip(
    request: HttpRequest, registration: Registration, step: protocol.CollectionStep
) -> HttpResponseBase:
    return serve_clip(request, step)


# CSRF does not apply: the credential is the token in the URL, not a cookie.
@csrf_exempt
@require_POST
@require_visit_link
def upload_take(
    request: HttpRequest, registration: Registration, step: protocol.CollectionStep
) -> HttpResponse:
    form = TakeForm(request.POST, request.FILES)
    if step.task is None or not form.is_valid():
        return JsonResponse({}, status=400)
    source = form.cleaned_data.pop("audio").path
    if error := takes.save_take(
        registration=registration, task=step.task, source=source, **form.cleaned_data
    ):
        return JsonResponse({"error": error}, status=422)
    return JsonResponse({}, status=201)


@csrf_exempt
@require_POST
@require_visit_link
def allocate_sequence(
    request: HttpRequest, registration: Registration, steps: list[protocol.CollectionStep]
) -> HttpResponse:
    return JsonResponse({"sequence": takes.allocate_sequence(registration)}, status=201)


@csrf_exempt
@require_POST
@require_visit_link
def finish_visit(
    request: HttpRequest, registration: Registration, steps: list[protocol.CollectionStep]
) -> HttpResponse:
    collection.finish_visit(registration=registration, actor=None)
    return JsonResponse({}, status=201)


def serve_clip(request: HttpRequest, step: protocol.CollectionStep) -> HttpResponseBase:
    if (path := step.clip) is None:
        raise Http404
    return serve_seekable_file(request, path, "audio/mpeg" if path.suffix == ".mp3" else "audio/flac")
