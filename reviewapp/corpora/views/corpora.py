from django.contrib import messages
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse, HttpResponseBase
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
from reviewapp.corpora.forms.corpora import SearchForm, SplitForm
from reviewapp.corpora.forms.variables import VariableFilterForm
from reviewapp.corpora.importing.services.overlap import REMAINING_RISK
from reviewapp.corpora.queries import composition
from reviewapp.corpora.queries.manifest_export import build_manifest_table
from reviewapp.corpora.queries.summaries import (
    WARNINGS,
    build_histograms,
    count_by_split,
    count_by_task,
    count_cross_split_duplicates,
    count_warnings,
    select_corpora_with_totals,
)
from reviewapp.corpora.queries.variables import count_by_variable, select_groupable_variables
from reviewapp.corpora.services import splits, transcripts
from reviewapp.models import Corpus, Job, Recording, Source
from reviewapp.models.corpora import MEASURES, PITT


@require_admin
def list_corpora(request: HttpRequest) -> HttpResponse:
    return render(request, "corpora/index.html", {"corpora": select_corpora_with_totals()})


@require_admin
def show_corpus(request: HttpRequest, pk: int) -> HttpResponse:
    corpus = get_object_or_404(Corpus, pk=pk)
    profiles = composition.compute_class_profiles(corpus)
    labels = [profile.label for profile in profiles]
    tasks = count_by_task(corpus, labels)
    search = SearchForm(request.GET, [row.subject for row in tasks])
    variable_filter = VariableFilterForm(request.GET, corpus)
    groupable_variables = select_groupable_variables(corpus)
    subgroup_variable = next((row for row in groupable_variables if row.name == request.GET.get("by")), None)
    recordings = (
        variable_filter.filter_recordings(search.filter_recordings(corpus.recordings.all()))
        .select_related("visit__participant", "task", "same_as")
        .annotate(has_duplicate=Exists(Recording.objects.filter(same_as=OuterRef("pk"))))
        .defer("peaks", "contour", "same_as__peaks", "same_as__contour")
    )
    releases = set(corpus.recordings.values_list("release", flat=True).distinct())
    context = {
        "corpus": corpus,
        "untranscribed_count": transcripts.select_untranscribed_recordings(corpus.pk).count(),
        "sources": Source.objects.filter(
            explanations__recording__in=corpus.recordings.all()
        ).annotate_counts(),
        "profiles": profiles,
        "measures": MEASURES,
        "tasks": tasks,
        "splits": count_by_split(corpus, labels),
        "histograms": build_histograms(corpus, labels),
        "warnings": count_warnings(corpus),
        "warning_names": WARNINGS,
        "cross_split_count": count_cross_split_duplicates(corpus),
        "risk": REMAINING_RISK if releases >= set(PITT) else "",
        "merges": Job.objects.filter(kind=Job.Kind.IMPORT, result__corpus=pk, result__pairs__0__isnull=False),
        "search": search,
        "variable_filter": variable_filter,
        "groupable_variables": groupable_variables,
        "subgroup_variable": subgroup_variable,
        "subgroups": count_by_variable(subgroup_variable) if subgroup_variable else [],
        "page": paginate_rows(request, recordings.order_by("pk")),
    }
    return render_page(request, "corpora/detail.html", context)


@require_admin
def draw_split(request: SignedInRequest, pk: int) -> HttpResponse:
    corpus = get_object_or_404(Corpus, pk=pk)
    form = SplitForm(get_form_data(request)[0], corpus)
    if form.is_valid():
        with report_errors_on_form(form):
            splits.draw_corpus_splits(corpus=corpus, **form.cleaned_data, actor=request.user)
            messages.success(request, _("The split is drawn."))
            return redirect(corpus)
    return render(request, "corpora/split.html", {"corpus": corpus, "form": form, "title": _("Draw a split")})


@require_admin
def export_manifest(request: HttpRequest, pk: int, extension: str) -> HttpResponseBase:
    corpus = get_object_or_404(Corpus, pk=pk)
    with report_errors_as_messages(request):
        return stream_table(corpus.name, extension, *build_manifest_table(corpus))
    return redirect(corpus)
