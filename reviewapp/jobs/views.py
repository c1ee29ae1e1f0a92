from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import paginate_rows, render_page, report_errors_as_messages
from reviewapp.jobs.registry import load_arguments
from reviewapp.models import Job, Reply


@require_admin
def list_jobs(request: HttpRequest) -> HttpResponse:
    return render_page(request, "jobs/index.html", {"page": paginate_rows(request, Job.objects.defer("log"))})


@require_admin
def show_job(request: HttpRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk)
    replies = Reply.objects.filter(pk__in=(job.result or {}).get("replies", [])).order_by("pk")
    return render_page(
        request, "jobs/detail.html", {"job": job, "arguments": load_arguments(job), "replies": replies}
    )


@require_POST
@require_admin
def apply_job_action(request: SignedInRequest, pk: int, service: Callable[..., None]) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk)
    with report_errors_as_messages(request):
        service(job=job, actor=request.user)
    return redirect(job)
