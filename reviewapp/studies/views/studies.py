from collections.abc import Callable

from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import get_form_data, report_errors_as_messages, report_errors_on_form
from reviewapp.models import Assignment, Source, Study
from reviewapp.studies.forms import CriterionFormSet, MoveForm, StudyForm
from reviewapp.studies.queries import BlindingSafeguards
from reviewapp.studies.results.queries.summaries import (
    compute_rater_progress,
    count_unsubmitted_changes,
    get_unsubmitted_changes,
)
from reviewapp.studies.rubric import DEFAULT_CRITERIA
from reviewapp.studies.services import assignments, studies


@require_admin
def list_studies(request: HttpRequest) -> HttpResponse:
    counted = Assignment.objects.filter_counted().order_by()
    totals, unfinished = (
        dict(rows.values_list("case__study").annotate(Count("pk")))
        for rows in (counted, counted.filter_unfinished())
    )
    rows = [
        (study, totals.get(study.pk, 0) - unfinished.get(study.pk, 0), totals.get(study.pk, 0))
        for study in Study.objects.all()
    ]
    return render(request, "studies/index.html", {"studies": rows})


@require_admin
def set_up_study(request: SignedInRequest) -> HttpResponse:
    form = StudyForm(*get_form_data(request))
    criteria = CriterionFormSet(*get_form_data(request), initial=list(DEFAULT_CRITERIA), prefix="criteria")
    if form.is_valid() and criteria.is_valid():
        criterion_values = [
            criterion.cleaned_data
            for criterion in criteria
            if criterion.cleaned_data and not criterion.cleaned_data.pop("DELETE", False)
        ]
        with report_errors_on_form(form):
            return redirect(
                studies.create_study(**form.cleaned_data, criteria=criterion_values, actor=request.user)
            )
    return render(request, "studies/create.html", {"form": form, "criteria": criteria})


@require_admin
def show_study(request: SignedInRequest, pk: int) -> HttpResponse:
    study, form = get_object_or_404(Study, pk=pk), MoveForm(*get_form_data(request))
    if form.is_valid():
        with report_errors_on_form(form):
            counts = assignments.reassign_unfinished_cases(
                study=study, **form.cleaned_data, actor=request.user
            )
            messages.success(request, _("Cases moved: %(count)d.") % {"count": counts.moved})
            if counts.stayed:
                message = _("Cases not moved, as the chosen raters have them or saw the label: %(count)d.")
                messages.warning(request, message % {"count": counts.stayed})
            return redirect(study)
    reviewed = Source.objects.filter(pk__in=study.arms.values("source"))
    counted = reviewed.filter(explanations__recording__cases__study=study).annotate_counts()
    sources = reviewed.in_bulk() | counted.in_bulk()  # withdrawals can remove every case
    arms = study.arms.all()
    context = {
        "study": study,
        "form": form,
        "progress": compute_rater_progress(study),
        "changed_case_count": count_unsubmitted_changes(study),
        "unsubmitted_changes": get_unsubmitted_changes(study).values_list(
            "assignment__rater__username", "assignment__case__recording__code", "step"
        ),
        "arms": [(arm, sources[arm.source_id]) for arm in arms],
        "sources": [sources[arm.source_id] for arm in arms],
        "gaps": BlindingSafeguards.load_for_study(study).describe_gaps() if study.blinded else [],
        "practice": study.cases.filter(practice=True).select_related("recording__task").order_by("pk"),
        "missing_pictures": studies.find_missing_pictures(study.cases.filter(study__state=Study.State.DRAFT)),
    }
    return render(request, "studies/detail.html", context)


@require_POST
@require_admin
def apply_study_action(request: SignedInRequest, pk: int, service: Callable[..., None]) -> HttpResponse:
    study = get_object_or_404(Study, pk=pk)
    with report_errors_as_messages(request):
        service(study=study, actor=request.user)
    return redirect(study if study.pk else "studies")
