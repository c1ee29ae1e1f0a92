from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from reviewapp.audit.services import record_event
from reviewapp.clinic.forms import RunForm, ScreeningUploadForm
from reviewapp.clinic.queries.screening_report import render_report_page
from reviewapp.clinic.queries.screening_result import ScreeningResult
from reviewapp.clinic.services import screenings
from reviewapp.core.web.permissions import SignedInRequest, require_clinic_user
from reviewapp.core.web.shortcuts import (
    get_form_data,
    paginate_rows,
    render_page,
    report_errors_as_messages,
    report_errors_on_form,
)
from reviewapp.models import Job, Run, Screening


@require_clinic_user
def list_screenings(request: HttpRequest) -> HttpResponse:
    rows = (
        Screening.objects.filter(visit__participant__code__icontains=request.GET.get("code", "").strip())
        .select_related("visit__participant__corpus", "run", "job")
        .defer("job__log", "run__history")
    )
    return render_page(request, "clinic/screening/index.html", {"page": paginate_rows(request, rows)})


@require_clinic_user
def upload_screening(request: SignedInRequest) -> HttpResponse:
    form = ScreeningUploadForm(*get_form_data(request))
    if form.is_valid():
        with report_errors_on_form(form):
            return redirect(
                screenings.start_screening_from_audio(**form.get_service_arguments(), actor=request.user)
            )
    return render(
        request,
        "clinic/screening/upload.html",
        {"form": form, "has_runs": Run.objects.filter_speech_models().exists()},
    )


@require_clinic_user
def show_screening(request: HttpRequest, pk: int) -> HttpResponse:
    screening = get_object_or_404(Screening, pk=pk)
    context = {
        "screening": screening,
        "visit": screening.visit,
        "job": screening.job,
        "result": ScreeningResult.from_screening(screening)
        if screening.job.state == Job.State.DONE
        else None,
        "run_form": RunForm(initial={"run": screening.run_id}),
    }
    return render_page(request, "clinic/screening/detail.html", context)


@require_POST
@require_clinic_user
def repeat_screening(request: SignedInRequest, pk: int) -> HttpResponse:
    screening, form = get_object_or_404(Screening, pk=pk), RunForm(request.POST)
    if form.is_valid():
        with report_errors_as_messages(request):
            screening = screenings.start_screening(
                run=form.cleaned_data["run"], visit=screening.visit, actor=request.user
            )
    return redirect(screening)


@require_clinic_user
def show_screening_report(request: SignedInRequest, pk: int) -> HttpResponse:
    screening = get_object_or_404(Screening, pk=pk, job__state=Job.State.DONE)
    record_event(request.user, "screening.reported", screening)
    return HttpResponse(render_report_page(ScreeningResult.from_screening(screening), screening))
