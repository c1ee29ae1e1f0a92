import mimetypes
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.db.models import Count, Q
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import translation
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST

from modeling.metrics.predictions import PAPER_SEED
from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import (
    get_form_data,
    get_slow_result,
    is_page_request,
    paginate_rows,
    render_page,
    report_errors_on_form,
)
from reviewapp.experiments import reports
from reviewapp.experiments.forms import ExperimentForm
from reviewapp.experiments.reports.context import build_ratings_section, get_experiment_studies
from reviewapp.experiments.reports.files import iter_report_files
from reviewapp.experiments.reports.outcomes import Outcomes, get_method_name
from reviewapp.experiments.services import start_experiment
from reviewapp.models import Experiment, Explanation, Job, Prediction, Study
from reviewapp.providers.services.response_cache import compute_cache_key
from reviewapp.studies.results.queries.summaries import OUTCOME_COLUMNS, ResultsPreview, StudyResults


@require_admin
def list_experiments(request: HttpRequest) -> HttpResponse:
    done = Q(cells__run__job__state=Job.State.DONE)
    experiments = Experiment.objects.annotate(
        total=Count("cells__run", distinct=True), finished=Count("cells__run", distinct=True, filter=done)
    )
    return render(request, "experiments/index.html", {"experiments": experiments.order_by("-pk")})


@require_admin
def create_experiment(request: SignedInRequest) -> HttpResponse:
    form, context = ExperimentForm(*get_form_data(request)), {}
    if form.is_valid():
        with report_errors_on_form(form):
            # `start` holds the hash of the previewed plan. A changed plan is previewed again.
            plan = form.build_plan()
            confirmed = request.POST.get("start") == (token := compute_cache_key(plan))
            preview = start_experiment(plan=plan, actor=request.user, dry_run=not confirmed)
            if confirmed and preview.experiment:
                return redirect(preview.experiment)
            context = {"notices": preview.format_notices(), "token": token}
    return render(request, "experiments/create.html", {"form": form, **context})


@require_admin
def show_experiment(request: HttpRequest, pk: int) -> HttpResponse:
    outcomes = Outcomes(get_object_or_404(Experiment, pk=pk))
    runs = {cell.run for cells in outcomes.cells.values() for cell in cells}
    context = {
        "experiment": outcomes.experiment,
        "conditions": [outcomes.get_condition_name(condition) for condition in outcomes.conditions],
        "rows": {
            get_method_name(method): [outcomes.cells[method, condition] for condition in outcomes.conditions]
            for method in outcomes.methods
        },
        "total": len(runs),
        "finished": sum(run.job.state == Job.State.DONE for run in runs),
        "active": any(run.job.is_active for run in runs),
        "errors": sorted({run.job.error for run in runs} - {""}),
        "retryable": any(run.job.is_stopped for run in runs)
        or outcomes.select_predictions().exclude(error="").exists(),
    }
    return render_page(request, "experiments/grid.html", context)


@require_POST
@require_admin
def apply_experiment_action(request: SignedInRequest, pk: int, service: Callable[..., Any]) -> HttpResponse:
    service(experiment=get_object_or_404(Experiment, pk=pk), actor=request.user)
    return redirect("experiment", pk)


@require_admin
def show_report(request: HttpRequest, pk: int) -> HttpResponse:
    """Show the runs' statistics, or the ratings of the study that the `study` parameter selects."""
    experiment = get_object_or_404(Experiment, pk=pk)
    studies = get_experiment_studies(experiment).exclude(state=Study.State.DRAFT)
    study = next((study for study in studies if str(study.pk) == request.GET.get("study")), None)
    if study:
        results = (ResultsPreview if is_page_request(request) else StudyResults)(study, OUTCOME_COLUMNS)
        sections, pending = [build_ratings_section(results)], not results.intervals
    else:
        outcomes = Outcomes(experiment)
        statistics = get_slow_result(request, reports.build_classification_sections(outcomes))
        sections, pending = (
            [*(statistics or ()), *reports.build_context_sections(outcomes)],
            statistics is None,
        )
    recordings, since = reports.get_label_change_scope(experiment)
    context = {
        "experiment": experiment,
        "studies": studies,
        "study": study,
        "sections": sections,
        "pending": pending,
        "recordings": recordings,
        "since": since,
    }
    return render_page(request, "experiments/report.html", context)


@require_admin
def download_report_file(request: HttpRequest, pk: int, language: str, name: str) -> HttpResponseBase:
    if language not in dict(settings.LANGUAGES):
        raise Http404
    with translation.override(language):
        files = iter_report_files(reports.iter_report_sections(get_object_or_404(Experiment, pk=pk)))
        content = next((content for file_name, content in files if file_name == name), None)
    if content is None:
        raise Http404
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return StreamingHttpResponse(content, content_type=mimetypes.guess_type(name)[0], headers=headers)


@require_admin
def list_report_recordings(request: HttpRequest, pk: int) -> HttpResponse:
    """List the recordings behind the statistic that the query parameters select."""
    outcomes, query = Outcomes(get_object_or_404(Experiment, pk=pk)), request.GET
    method, seed = query.get("method", ""), query.get("seed", str(PAPER_SEED))
    cells = [
        cell
        for (corpus, task) in outcomes.conditions
        if query.get("corpus", str(corpus.pk)) == str(corpus.pk)
        and query.get("task", str(task.pk)) == str(task.pk)
        for cell in outcomes.cells.get((method, (corpus, task)), [])
    ]
    predictions = outcomes.select_cell_predictions(
        [cell for cell in cells if str(cell.run.settings["seed"]) == seed]
    )
    keys = list(predictions.order_by("recording__visit", "recording").values_list("pk", "recording"))
    if cells and "label" in query:
        recording_ids = outcomes.find_class_recordings(method, query["label"], query.get("predicted"))
        keys = [(key, recording_id) for key, recording_id in keys if recording_id in recording_ids]
    page = paginate_rows(request, [key for key, _recording in keys], 20)
    with_recordings = Prediction.objects.select_related("recording__visit__participant", "recording__corpus")
    rows = list(with_recordings.filter(pk__in=page.object_list).order_by("recording__visit", "recording"))
    explanations = Explanation.objects.filter(
        recording__in=[row.recording for row in rows], source__run__in=[cell.run for cell in cells]
    )
    explanations_by_key = {
        (explanation.source.run_id, explanation.recording_id): explanation
        for explanation in explanations.select_related("source").order_by("-source")
    }
    context = {
        "experiment": outcomes.experiment,
        "method": get_method_name(method),
        "seed": seed,
        "seeds": []
        if "label" in query
        else list(dict.fromkeys(str(cell.run.settings["seed"]) for cell in cells)),
        "page": page,
        "rows": [(row, explanations_by_key.get((row.run_id, row.recording_id))) for row in rows],
    }
    return render(request, "experiments/recordings.html", context)
