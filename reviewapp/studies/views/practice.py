from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from modeling.normalization import remove_nul
from reviewapp.core.web.edit_version import EditVersion
from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import get_form_data, paginate_rows, render_page, report_errors_on_form
from reviewapp.models import Study
from reviewapp.studies.forms import PracticeForm
from reviewapp.studies.services import practice


@require_admin
def list_practice_cases(request: HttpRequest, pk: int) -> HttpResponse:
    study, search = get_object_or_404(Study, pk=pk), remove_nul(request.GET.get("search", ""))
    rows = (
        practice.list_practice_candidates(study)
        .filter(code__icontains=search)
        .select_related("corpus", "task", "visit")
    )
    return render_page(
        request,
        "studies/practice.html",
        {"study": study, "search": search, "page": paginate_rows(request, rows)},
    )


@require_admin
def edit_practice_case(request: SignedInRequest, pk: int, public_id: UUID) -> HttpResponse:
    study = get_object_or_404(Study, pk=pk)
    recording = get_object_or_404(practice.list_practice_candidates(study), public_id=public_id)
    form = PracticeForm(study, recording, *get_form_data(request))
    version = EditVersion(form, form.load_stored_values)
    with report_errors_on_form(form):
        if "remove" in request.POST:
            practice.remove_practice_case(study=study, recording=recording, actor=request.user)
            return redirect(study)
        if form.is_valid():
            with version.check_unchanged():
                practice.set_practice_case(
                    study=study, recording=recording, **form.get_arguments(), actor=request.user
                )
            return redirect(study)
    return render(
        request, "studies/practice_case.html", {"study": study, "recording": recording, "form": form}
    )
