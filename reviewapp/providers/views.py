from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from modeling.errors import UserFacingError
from modeling.labels import CLASSES
from modeling.llm import prompts
from modeling.llm.service import Service
from reviewapp.core.web.edit_version import EditVersion
from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import get_form_data, report_errors_as_messages, report_errors_on_form
from reviewapp.models import Corpus, PromptOverride, SpeechTask
from reviewapp.providers.forms import PromptForm
from reviewapp.providers.queries import get_allowed_hosts
from reviewapp.providers.services.configuration import (
    USES,
    format_call_count,
    require_service,
    start_service_check,
)
from reviewapp.providers.services.permissions import allow_host, forbid_host, get_external_hosts
from reviewapp.providers.services.prompts import load_prompts, set_prompt


def get_readiness_context(use: str, corpus: Corpus, count_calls: Callable[[Service], int]) -> dict[str, Any]:
    """Return the context of providers/readiness.html: the call count, or a configuration error."""
    try:
        service = require_service(use)
    except UserFacingError as error:
        return {"error": error}
    allowed = service.is_allowed(get_allowed_hosts([corpus.pk]))
    return {"calls": format_call_count(count_calls(service), service), "allowed": allowed}


@require_admin
def list_services(request: HttpRequest) -> HttpResponse:
    rows = []
    for use, name in USES.items():
        row: dict[str, Any] = {"use": use, "name": name}
        try:
            # Copy single attributes, so that a template cannot access the API key.
            service = require_service(use)
            row |= {"host": service.host, "model": service.model, "internal": service.internal}
        except UserFacingError as error:
            row["error"] = error
        rows.append(row)
    names = {
        title: [f"{language}.{stem}" for language in prompts.LANGUAGES]
        for stem, title in _get_prompt_titles().items()
    }
    changed = set(PromptOverride.objects.values_list("name", flat=True))
    return render(request, "providers/index.html", {"rows": rows, "names": names, "changed": changed})


@require_POST
@require_admin
def check_service(request: SignedInRequest, use: str) -> HttpResponse:
    if use not in USES:
        raise Http404
    with report_errors_as_messages(request):
        return redirect(start_service_check(use=use, actor=request.user))
    return redirect("services")


@require_admin
def edit_prompt(request: SignedInRequest, name: str) -> HttpResponse:
    if name not in prompts.PLACEHOLDERS_BY_NAME:
        raise Http404
    form = PromptForm(*get_form_data(request), initial={"text": load_prompts().templates[name]})
    version = EditVersion(form, lambda: {_("Prompt"): load_prompts().templates[name]})
    form.fields["text"].required = not (restore := "restore" in request.POST)
    if form.is_valid():
        with report_errors_on_form(form), version.check_unchanged():
            text = prompts.load_default_template(name) if restore else form.cleaned_data["text"]
            set_prompt(name=name, text=text, actor=request.user)
            return redirect("services")
    title = _get_prompt_titles()[name.partition(".")[2]]
    context = {"form": form, "name": name, "title": title, "placeholders": prompts.PLACEHOLDERS_BY_NAME[name]}
    return render(request, "providers/prompt.html", context)


@require_admin
def edit_permissions(request: SignedInRequest, pk: int) -> HttpResponse:
    corpus, hosts = get_object_or_404(Corpus, pk=pk), []
    with report_errors_as_messages(request):
        if host := request.POST.get("forbid"):
            forbid_host(corpus=corpus, host=host, actor=request.user)
        elif (host := request.POST.get("allow")) and "confirmed" in request.POST:
            allow_host(corpus=corpus, host=host, actor=request.user)
        elif host:
            messages.error(request, _("Tick the box first."))
        if host:
            return redirect("permissions", pk)
        hosts = get_external_hosts()
    allowed = get_allowed_hosts([pk])
    context = {"corpus": corpus, "allowed": allowed, "hosts": sorted({*hosts, *allowed})}
    return render(request, "providers/permissions.html", context)


def _get_prompt_titles() -> dict[str, str]:
    tasks = {f"task_{task.code}": str(task) for task in SpeechTask.objects.filter(code__in=prompts.TASKS)}
    examples = {
        f"example_{label}": _("An example explanation for %(label)s") % {"label": label} for label in CLASSES
    }
    return {
        "analysis": _("First stage: the analysis"),
        "distillation": _("Second stage: the explanation"),
        "definition_three": _("The definition of three classes"),
        "definition_two": _("The definition of two classes"),
        "signs": _("Signs of decline in speech"),
        **tasks,
        "task_custom": _("A task with its own instruction"),
        "task_mixed": _("Mixed or unspecified tasks"),
        **examples,
        "few_shot": _("Few-shot service"),
        "keywords": _("Keywords"),
        "category": _("Reading a category"),
    }
