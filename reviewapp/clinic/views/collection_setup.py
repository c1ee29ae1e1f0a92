"""Admin pages that configure a corpus for collection."""

from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render

from reviewapp.clinic.forms import ClipForm, CorpusNameForm
from reviewapp.clinic.queries import protocol
from reviewapp.clinic.services import collection
from reviewapp.clinic.views.phone import serve_clip
from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import get_form_data, report_errors_as_messages, report_errors_on_form
from reviewapp.models import Corpus


@require_admin
def list_collection_corpora(request: SignedInRequest) -> HttpResponse:
    form = CorpusNameForm(*get_form_data(request))
    if form.is_valid():
        with report_errors_on_form(form):
            corpus = collection.create_corpus(name=form.cleaned_data["name"], actor=request.user)
            return redirect("collection_steps", corpus.pk)
    return render(request, "clinic/collection/setup.html", {"form": form, "corpora": Corpus.objects.all()})


@require_admin
def edit_collection_steps(request: SignedInRequest, pk: int) -> HttpResponse:
    corpus, form = get_object_or_404(Corpus, pk=pk), ClipForm(*get_form_data(request))
    if form.is_valid():
        step = _get_step_or_404(corpus, form.cleaned_data["step"])
        with report_errors_as_messages(request):
            collection.save_clip(
                corpus=corpus, step=step, source=form.cleaned_data["clip"].path, actor=request.user
            )
        return redirect("collection_steps", pk)
    context = {"corpus": corpus, "steps": protocol.build_collection_steps(corpus).values(), "form": form}
    return render(request, "clinic/collection/steps.html", context)


@require_admin
def serve_step_clip(request: HttpRequest, pk: int, code: str) -> HttpResponseBase:
    return serve_clip(request, _get_step_or_404(get_object_or_404(Corpus, pk=pk), code))


def _get_step_or_404(corpus: Corpus, code: str) -> protocol.CollectionStep:
    if step := protocol.build_collection_steps(corpus).get(code):
        return step
    raise Http404
