from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import (
    get_form_data,
    is_page_request,
    paginate_rows,
    render_page,
    report_errors_as_messages,
    report_errors_on_form,
    stream_table,
)
from reviewapp.models import Assignment, Explanation, Mark, Recording, Revision, SpeechTask, Study
from reviewapp.providers.services.configuration import format_call_count, get_service
from reviewapp.providers.services.response_cache import count_uncached_requests
from reviewapp.providers.services.text_extraction import build_keyword_requests, list_texts
from reviewapp.studies.forms import TargetsForm
from reviewapp.studies.results.queries import comparisons
from reviewapp.studies.results.queries.methods_section import write_methods_paragraphs
from reviewapp.studies.results.queries.summaries import (
    EFFORT_COLUMNS,
    OUTCOME_COLUMNS,
    ResultsPreview,
    StudyResults,
    count_unsubmitted_changes,
)
from reviewapp.studies.results.services import (
    build_text_pairs,
    choose_extractor,
    get_current_revisions,
    get_latest_scoring_job,
    queue_revision_scoring,
)
from reviewapp.studies.services import targets


@require_admin
def show_results(request: HttpRequest, pk: int) -> HttpResponse:
    study = get_object_or_404(Study, pk=pk)
    groupings = {
        "": _("Overall"),
        "correct": _("Correct and misclassified"),
        "corpus": _("By corpus"),
        "task": _("By task"),
        "rater": _("By rater"),
    }
    by = request.GET.get("by", "")
    by = by if by in groupings else ""
    group_names: dict[str, dict] = {
        "correct": {True: _("Correct"), False: _("Misclassified"), None: _("No label or no prediction")},
        "task": {task.code: task for task in SpeechTask.objects.all()},
    }
    results = (ResultsPreview if is_page_request(request) else StudyResults)(study, OUTCOME_COLUMNS)
    context = _build_context(results) | {
        "recordings": Recording._base_manager.filter(cases__study=study),
        "by": by,
        "groupings": groupings,
        "scores": results.summarise_scores(by),
        "revisions": results.summarise_revisions(),
        "group_names": group_names.get(by, {}),
        "paired": comparisons.compare_sources(results),
        "by_outcome": comparisons.compare_by_correctness(results),
        "metric_names": {
            "bertscore_f1": "BERTScore F1",
            "bertscore_f1_truncated": _("BERTScore F1, first 510 tokens only"),
            "hit_rate": _("Hit rate"),
        },
        "flagged": results.flagged,
        "changed_case_count": count_unsubmitted_changes(study),
        "trained_on": results.count_ratings("trained_on"),
        "unfinished": Assignment.objects.filter(case__study=study).filter_unfinished().count(),
        "job": get_latest_scoring_job(study),
    }
    return render_page(request, "studies/results/results.html", context)


@require_admin
def show_agreement(request: HttpRequest, pk: int) -> HttpResponse:
    study = get_object_or_404(Study, pk=pk)
    results = (ResultsPreview if is_page_request(request) else StudyResults)(study, EFFORT_COLUMNS)
    context = {
        "agreements": comparisons.compute_agreements(results),
        "rater_statistics": comparisons.compute_rater_statistics(results),
    }
    return render_page(request, "studies/results/agreement.html", _build_context(results) | context)


@require_admin
def list_disagreements(request: HttpRequest, pk: int) -> HttpResponse:
    study = get_object_or_404(Study, pk=pk)
    results = StudyResults(study, EFFORT_COLUMNS)
    page = paginate_rows(request, comparisons.find_disagreements(results), 20)
    keys = [(rows[0]["recording"], rows[0]["source"]) for rows in page]
    explanations = {
        (explanation.recording_id, explanation.source.name): explanation
        for explanation in Explanation.objects.filter(recording__in=dict(keys)).select_related(
            "source", "recording"
        )
    }
    answers = Q(submission__in=[row["submission"] for rows in page for row in rows])
    key_fields = ("submission", "arm__source__name")
    texts = {row[:2]: row[2] for row in Revision.objects.filter(answers).values_list(*key_fields, "text")}
    marks = list(Mark.objects.filter(answers).values_list(*key_fields, "start", "end"))
    disagreements = [(explanations[key], rows) for key, rows in zip(keys, page, strict=True)]
    for explanation, rows in disagreements:
        for row in rows:
            key = row["submission"], row["source"]
            row["revision"] = texts.get(key)
            row["unsupported"] = [explanation.text[mark[2] : mark[3]] for mark in marks if mark[:2] == key]
    context = _build_context(results) | {"page": page, "disagreements": disagreements}
    return render(request, "studies/results/disagreements.html", context)


@require_admin
def show_methods(request: HttpRequest, pk: int) -> HttpResponse:
    study = get_object_or_404(Study, pk=pk)
    return render(
        request,
        "studies/results/methods.html",
        {"study": study, "paragraphs": write_methods_paragraphs(study)},
    )


@require_admin
def create_training_targets(request: SignedInRequest, pk: int) -> HttpResponse:
    study = get_object_or_404(Study, pk=pk)
    form, plan = TargetsForm(study, *get_form_data(request)), None
    if form.is_valid():
        name = form.cleaned_data.pop("name")
        plan = targets.plan_targets(**form.cleaned_data)
        with report_errors_on_form(form):
            if "create" in request.POST:
                source, plan = targets.create_targets_source(
                    **form.cleaned_data, name=name, actor=request.user
                )
                message = _(
                    "“%(name)s” is made. Choose it as the target explanations when you train a model."
                )
                messages.success(request, message % {"name": source})
                return redirect("targets", pk)
    elif not form.is_bound and (arm := form.arms.first()):
        plan = targets.plan_targets(arm=arm)
    return render(request, "studies/targets.html", {"study": study, "form": form, "plan": plan})


@require_admin
def list_revisions(request: HttpRequest, pk: int) -> HttpResponse:
    study = get_object_or_404(Study, pk=pk)
    rows = Revision.objects.filter_current(study.pk).select_related(
        "score", "explanation__source", "explanation__recording", "submission__assignment__rater"
    )
    return render(
        request,
        "studies/results/revisions.html",
        {"study": study, "page": paginate_rows(request, rows.order_by("-pk"), 20)},
    )


@require_admin
def select_extractor(request: SignedInRequest, pk: int) -> HttpResponse:
    study, context = get_object_or_404(Study, pk=pk), {}
    with report_errors_as_messages(request):
        if request.method == "POST":
            choose_extractor(study=study, remote="remote" in request.POST, actor=request.user)
            return redirect("results", pk)
        if service := get_service("text"):
            requests = build_keyword_requests(
                service.model,
                list_texts(build_text_pairs(get_current_revisions(study))),
            )
            context["calls"] = format_call_count(count_uncached_requests(requests), service)
    return render(request, "studies/results/extractor.html", {"study": study, **context})


@require_POST
@require_admin
def score_study(request: HttpRequest, pk: int) -> HttpResponse:
    queue_revision_scoring(study=get_object_or_404(Study, pk=pk))
    return redirect("results", pk)


@require_admin
def export_table(
    request: HttpRequest, pk: int, extension: str, build_table: Callable[[Study], Any], suffix: str = ""
) -> HttpResponseBase:
    study = get_object_or_404(Study, pk=pk)
    return stream_table(f"{study}{suffix}", extension, *build_table(study))


def _build_context(results: StudyResults) -> dict[str, object]:
    return {
        "study": results.study,
        "results": results,
        "pending": not results.intervals,
        "criteria": {criterion.key: criterion for criterion in results.criteria},
        "demo_ratings": results.count_ratings("demo"),
    }
