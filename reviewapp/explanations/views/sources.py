from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import get_slow_result, render_page, report_errors_as_messages
from reviewapp.explanations.queries import compute_quote_match_rates
from reviewapp.explanations.services import sources
from reviewapp.models import Source


@require_admin
def list_sources(request: HttpRequest) -> HttpResponse:
    match_rates = get_slow_result(request, compute_quote_match_rates())
    context = {
        "sources": Source.objects.annotate_counts(),
        "match_rates": match_rates or {},
        "pending": match_rates is None,
    }
    return render_page(request, "explanations/sources/index.html", context)


@require_POST
@require_admin
def update_saw_label(request: SignedInRequest) -> HttpResponse:
    submitted = {source: request.POST.get(f"saw-{source.pk}") for source in Source.objects.all()}
    with report_errors_as_messages(request):
        # Only answers that differ from the rendered value are stored, so a stale page reverts nothing.
        answers = {
            source: answer != "no"
            for source, answer in submitted.items()
            if answer and answer != request.POST.get(f"initial-saw-{source.pk}")
        }
        sources.set_saw_label(answers=answers, actor=request.user)
        messages.success(request, _("It is recorded which sources saw the true label."))
    next_url = request.POST.get("next", "")
    return redirect(
        next_url
        if next_url.startswith("/") and url_has_allowed_host_and_scheme(next_url, None)
        else "sources"
    )
