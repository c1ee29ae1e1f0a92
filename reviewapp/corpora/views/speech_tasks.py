from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _

from reviewapp.core.web.edit_version import EditVersion
from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import get_form_data, report_errors_on_form
from reviewapp.corpora.forms.speech_tasks import CorpusTaskForm, MaterialForm, TaskForm
from reviewapp.corpora.services import speech_tasks
from reviewapp.models import Corpus, CorpusTask, SpeechTask


@require_admin
def list_speech_tasks(request: HttpRequest) -> HttpResponse:
    return render(request, "corpora/speech_tasks/index.html", {"tasks": SpeechTask.objects.all()})


@require_admin
def edit_speech_task(request: SignedInRequest, pk: int | None = None) -> HttpResponse:
    task = get_object_or_404(SpeechTask, pk=pk) if pk else None
    title = str(task) if task else _("Add a task")
    return _handle_task_form(
        request, TaskForm(*get_form_data(request), instance=task), title, reverse("speech_tasks")
    )


@require_admin
def edit_corpus_task(request: SignedInRequest, pk: int, task_pk: int) -> HttpResponse:
    corpus, task = get_object_or_404(Corpus, pk=pk), get_object_or_404(SpeechTask, pk=task_pk)
    override = corpus.own_tasks.filter(task=task).first() or CorpusTask(corpus=corpus, task=task)
    return _handle_task_form(
        request,
        CorpusTaskForm(*get_form_data(request), instance=override),
        f"{corpus} · {task}",
        corpus.get_absolute_url(),
    )


def _handle_task_form(
    request: SignedInRequest, form: MaterialForm, title: str, success_url: str
) -> HttpResponse:
    version = EditVersion(form, form.load_stored_values)
    if form.is_valid():
        with report_errors_on_form(form), version.check_unchanged():
            speech_tasks.save_task(
                task=form.instance, picture=form.cleaned_data["upload"], actor=request.user
            )
            return redirect(success_url)
    return render(request, "corpora/speech_tasks/edit.html", {"form": form, "title": title})
