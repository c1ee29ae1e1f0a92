"""Staff pages for registering and following a visit."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from uuid import UUID

import segno
from django.conf import settings
from django.contrib import messages
from django.db.models import Count, Q
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.safestring import mark_safe
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from modeling.audio import quality
from reviewapp.clinic.forms import RegistrationForm, RunForm
from reviewapp.clinic.queries import protocol
from reviewapp.clinic.services import collection, screenings, takes
from reviewapp.core.web.edit_version import EditVersion
from reviewapp.core.web.permissions import SignedInRequest, is_admin, require_clinic_user
from reviewapp.core.web.shortcuts import (
    get_form_data,
    paginate_rows,
    render_page,
    report_errors_as_messages,
    report_errors_on_form,
)
from reviewapp.corpora.forms.visits import VisitForm
from reviewapp.corpora.views.playback import serve_audited_audio
from reviewapp.models import Corpus, Recording, Registration, Run, Visit


@require_clinic_user
def list_visits(request: HttpRequest) -> HttpResponse:
    collection.close_expired_links()
    rows = (
        Registration.objects.filter(visit__participant__code__icontains=request.GET.get("code", "").strip())
        .select_related("visit__participant__corpus")
        .annotate(
            recorded_task_count=Count(
                "visit__recordings__task", filter=Q(visit__recordings__superseded=False), distinct=True
            )
        )
        .order_by("-pk")
    )
    context = {
        "page": paginate_rows(request, rows),
        "task_count": len(protocol.MAX_SECONDS_BY_TASK),
        "has_corpora": Corpus.objects.exists(),
    }
    return render_page(request, "clinic/collection/index.html", context)


@require_clinic_user
def register_participant(request: SignedInRequest) -> HttpResponse:
    last_corpus_id = Registration.objects.values_list("visit__participant__corpus", flat=True).first()
    form = RegistrationForm(*get_form_data(request), initial={"corpus": last_corpus_id})
    if form.is_valid():
        with report_errors_on_form(form):
            return redirect(collection.register_visit(**form.get_service_arguments(), actor=request.user))
    return render(request, "clinic/collection/register.html", {"form": form})


@require_clinic_user
def show_visit(request: SignedInRequest, pk: int) -> HttpResponse:
    collection.close_expired_links()
    registration = get_object_or_404(Registration, pk=pk)
    visit = registration.visit
    form = VisitForm(
        *get_form_data(request), initial={name: getattr(visit, name) for name in VisitForm.base_fields}
    )
    version = EditVersion(form, partial(_load_details, visit))
    if form.is_valid():
        with report_errors_on_form(form), version.check_unchanged():
            collection.set_visit_details(visit=visit, details=form.get_changes(), actor=request.user)
            messages.success(request, _("The details are saved."))
            return redirect(registration)
    context = {
        "registration": registration,
        "visit": visit,
        "form": form,
        "task_rows": list(_build_task_rows(registration)),
        "run_form": RunForm() if Run.objects.filter_speech_models().exists() else None,
        "screenings": visit.screenings.select_related("run", "job"),
        **_build_link_context(request, registration),
    }
    return render_page(request, "clinic/collection/visit.html", context)


@require_POST
@require_clinic_user
def update_registration(request: SignedInRequest, pk: int, service: Callable[..., None]) -> HttpResponse:
    registration = get_object_or_404(Registration, pk=pk)
    service(registration=registration, actor=request.user)
    return redirect(registration)


@require_POST
@require_clinic_user
def screen_visit(request: SignedInRequest, pk: int) -> HttpResponse:
    registration, form = get_object_or_404(Registration, pk=pk), RunForm(request.POST)
    if form.is_valid():
        with report_errors_as_messages(request):
            return redirect(
                screenings.start_screening(
                    run=form.cleaned_data["run"], visit=registration.visit, actor=request.user
                )
            )
    return redirect(registration)


@require_clinic_user
def serve_visit_audio(request: SignedInRequest, public_id: UUID) -> HttpResponseBase:
    """Serve a recording, superseded or not. Only an admin can hear an imported one."""
    recording = get_object_or_404(Recording._base_manager, public_id=public_id)
    if recording.imported_path and not is_admin(request.user):
        raise Http404
    return serve_audited_audio(request, recording)


@require_POST
@require_clinic_user
def restore_take(request: SignedInRequest, public_id: UUID) -> HttpResponse:
    take = get_object_or_404(Recording._base_manager, public_id=public_id, visit__registration__isnull=False)
    with report_errors_as_messages(request):
        takes.restore_take(take=take, actor=request.user)
        messages.success(
            request, _("The restored recording is now in use for %(task)s.") % {"task": take.task}
        )
    return redirect(take.visit.registration)


def _load_details(visit: Visit) -> dict[Any, object]:
    values = Visit.objects.values(*VisitForm.base_fields).get(pk=visit.pk)
    return {field.label: values[name] for name, field in VisitForm.base_fields.items()}


def _build_task_rows(registration: Registration) -> Iterator[dict[str, Any]]:
    visit = registration.visit
    current_takes, superseded_takes = takes.get_latest_takes(visit), takes.list_superseded_takes(visit)
    for code, step in protocol.build_collection_steps(visit.participant.corpus).items():
        if step.task:
            take = current_takes.get(code)
            yield {
                "task": step.task,
                "take": take,
                "faults": [quality.describe_fault(fault) for fault in take.faults.split()] if take else [],
                "rejection": registration.rejections.get(code),
                "superseded_takes": [other for other in superseded_takes if other.task_id == step.task.pk],
            }


def _build_link_context(request: HttpRequest, registration: Registration) -> dict[str, Any]:
    path = reverse("collect", args=[registration.token])
    link = settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)
    svg = segno.make_qr(link, error="m").svg_inline(omitsize=True, light="#fff", svgclass="qr")
    return {"link": link, "qr_code": mark_safe(svg), "is_https": link.startswith("https:")}
