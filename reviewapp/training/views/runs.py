from typing import Any

from django.db.models import Count
from django.http import FileResponse, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _

from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import (
    get_form_data,
    paginate_rows,
    render_page,
    report_errors_as_messages,
    report_errors_on_form,
    stream_table,
)
from reviewapp.models import Recording, Run
from reviewapp.training.forms import OBJECTIVES, GenerateForm, TrainForm
from reviewapp.training.queries.data_warnings import (
    count_run_data_issues,
    format_warnings,
)
from reviewapp.training.queries.evaluation import compute_test_metrics
from reviewapp.training.queries.exports import build_predictions_table, create_run_archive
from reviewapp.training.services import predictions, runs
from reviewapp.training.views import charts


@require_admin
def list_runs(request: HttpRequest) -> HttpResponse:
    page = paginate_rows(request, Run.objects.select_related("job").defer("job__log", "history"))
    return render_page(request, "training/index.html", {"page": page, "objectives": OBJECTIVES})


@require_admin
def create_run(request: SignedInRequest) -> HttpResponse:
    form = TrainForm(*get_form_data(request))
    if form.is_valid():
        with report_errors_on_form(form):
            data = form.cleaned_data
            return redirect(
                runs.start_training(
                    subsets=data["parts"],
                    settings=form.build_settings(),
                    targets=data["targets"],
                    actor=request.user,
                )
            )
    return render(request, "training/create.html", {"form": form})


@require_admin
def show_run(request: SignedInRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    initial = {
        "source_name": f"run-{pk}",
        "corpus": run.members.values_list("recording__corpus", flat=True).first(),
    }
    form = GenerateForm(*get_form_data(request), initial=initial)
    if not run.targets:
        del form.fields["source_name"], form.fields["max_new_tokens"]
    if form.is_valid():
        with report_errors_on_form(form):
            return redirect(predictions.start_generation(run=run, **form.cleaned_data, actor=request.user))
    context = {
        "run": run,
        "job": run.job,
        "form": form,
        "objective": OBJECTIVES.get(run.settings.get("objective"), ""),
        "settings": {
            _get_setting_label(name): value
            for name, value in run.settings.items()
            if name not in ("models", "objective")
        },
        "recordings": Recording.objects.filter(uses__run=run),
        "sizes": dict(run.members.values_list("split").annotate(Count("pk"))),
        "charts": _render_charts(run),
        "test": (test := compute_test_metrics(run)),
        "test_warnings": format_warnings(test),
        # A callable, so that polling the `live` partial does not repeat its queries.
        "data_warnings": lambda: format_warnings(count_run_data_issues(run)),
        "sources": run.sources.annotate_counts(),
    }
    return render_page(request, "training/detail.html", context)


@require_admin
def download_run(request: HttpRequest, pk: int) -> HttpResponseBase:
    run = get_object_or_404(Run, pk=pk)
    with report_errors_as_messages(request):
        return FileResponse(create_run_archive(run), as_attachment=True, filename=f"run-{pk}.zip")
    return redirect(run)


@require_admin
def export_predictions(request: HttpRequest, pk: int, extension: str) -> HttpResponseBase:
    columns, rows = build_predictions_table(get_object_or_404(Run, pk=pk))
    return stream_table(f"run-{pk}", extension, columns, rows.iterator())


def _get_setting_label(setting: str) -> Any:
    return TrainForm.base_fields[setting].label if setting in TrainForm.base_fields else setting


def _render_charts(run: Run) -> list[str]:
    def get_series(name: str) -> list[float]:
        return [epoch[name] for epoch in run.history]

    if not run.history:
        return []
    epochs = run.settings["epochs"]
    svgs = [
        charts.render_epoch_curves(
            {_("Training loss"): get_series("train_loss"), _("Dev loss"): get_series("dev_loss")},
            epochs=epochs,
        )
    ]
    if None not in get_series("dev_accuracy"):
        svgs.append(
            charts.render_epoch_curves(
                {_("Dev accuracy"): get_series("dev_accuracy")}, epochs=epochs, y_max=1
            )
        )
    return svgs
