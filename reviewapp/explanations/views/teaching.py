from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import report_errors_on_form
from reviewapp.corpora.services.samples import build_samples
from reviewapp.explanations.forms import TeachForm
from reviewapp.explanations.services import teaching
from reviewapp.models import Corpus
from reviewapp.providers.services.prompts import load_prompts
from reviewapp.providers.views import get_readiness_context


@require_admin
def teach_corpus(request: SignedInRequest, pk: int) -> HttpResponse:
    corpus = get_object_or_404(Corpus, pk=pk)
    labelled = corpus.recordings.exclude(visit__label="").order_by("pk")
    defaults = {
        "source_name": teaching.DEFAULT_SOURCE,
        "recording": labelled.values_list("code", flat=True).first(),
    }
    form = TeachForm(request.POST or defaults | request.GET.dict())
    name = form.cleaned_data["source_name"] if form.is_valid() else teaching.DEFAULT_SOURCE
    trial_recordings = labelled.filter(code=form.cleaned_data.get("recording"))
    if request.method == "POST" and form.is_valid():
        with report_errors_on_form(form):
            # `start` holds the source name whose call count was displayed. Another name is previewed first.
            if "start" in request.POST and request.POST["start"] == name:
                return redirect(teaching.start_teaching(corpus=corpus, source_name=name, actor=request.user))
            if "trial" in request.POST:
                if not (recording := trial_recordings.first()):
                    raise InvalidInputError(_("The corpus has no labelled recording with that recording_id."))
                return redirect(
                    teaching.start_teacher_trial(recording=recording, source_name=name, actor=request.user)
                )
    prompts = load_prompts()
    context = {
        "corpus": corpus,
        "form": form,
        "name": name,
        "unlabelled": corpus.recordings.filter(visit__label="").count(),
        "prompts": [
            text
            for sample in build_samples(trial_recordings).values()
            for text in (
                prompts.build_analysis_prompt(sample).text,
                prompts.build_distillation_prompt(sample, "…").text,
            )
        ],
        **get_readiness_context(
            "audio", corpus, lambda service: teaching.count_teacher_calls(service, corpus, name)
        ),
    }
    return render(request, "explanations/teach.html", context)
