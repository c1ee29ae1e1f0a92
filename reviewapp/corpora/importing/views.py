from pathlib import Path

from django.conf import settings
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from modeling.errors import InvalidStateError
from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import (
    get_form_data,
    is_fragment_request,
    render_page,
    report_errors_as_messages,
    report_errors_on_form,
)
from reviewapp.corpora.importing.forms import MappingForm, UploadForm
from reviewapp.corpora.importing.readers.inputs import read_input_table
from reviewapp.corpora.importing.readers.mapping import ImportMapping, merge_mappings
from reviewapp.corpora.importing.services.imports import (
    ImportCheckArguments,
    confirm_import,
    repeat_check,
    start_upload,
)
from reviewapp.jobs.views import show_job
from reviewapp.models import Corpus, Job


@require_admin
def upload_corpus(request: SignedInRequest) -> HttpResponse:
    form = UploadForm(*get_form_data(request), initial={"name": request.GET.get("name")})
    if form.is_valid():
        with report_errors_on_form(form):
            data = form.cleaned_data
            job = start_upload(
                files=data["loose"] or data["folder"],
                paths=data["paths"],
                labels=data["labels"] or (),
                name=data["name"],
                classes=data["classes"] or None,
                encoding=data["encoding"] or None,
                update=data["update"],
                dry_run=True,
                actor=request.user,
            )
            return redirect("follow_check", job.pk)
    limits = {"max_bytes": settings.MAX_UPLOAD_BYTES, "max_files": settings.DATA_UPLOAD_MAX_NUMBER_FILES}
    return render(request, "corpora/importing/upload.html", {"form": form, **limits})


@require_admin
def follow_check(request: SignedInRequest, pk: int) -> HttpResponseBase:
    """Show the progress of a dry run, then redirect to the mapping page or to the preview."""
    job = get_object_or_404(Job, pk=pk)
    if job.is_active:
        return show_job(request, pk=pk)
    return redirect("import_mapping", pk) if (job.result or {}).get("needs_mapping") else redirect(job)


@require_admin
def edit_mapping(request: SignedInRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk)
    with report_errors_as_messages(request):
        form = _build_mapping_form(request, job)
        if form.is_valid():
            with report_errors_on_form(form):
                check = repeat_check(
                    check=job,
                    mapping=form.cleaned_data["mapping"],
                    encoding=ImportCheckArguments.from_job(job).encoding,
                    update=form.cleaned_data["update"],
                    label_source=form.cleaned_data["label_source"] or None,
                    actor=request.user,
                )
                return redirect(check)
        return render_page(request, "corpora/importing/mapping.html", {"job": job, "form": form})
    return redirect(job)


def _build_mapping_form(request: SignedInRequest, job: Job) -> MappingForm:
    """Read the table from the upload on each request, so that no sample value is stored in `job`."""
    is_check = job.kind == Job.Kind.CHECK and not job.is_active
    if not (is_check and (arguments := ImportCheckArguments.from_job(job)).uploaded):
        raise InvalidStateError(_("Only an upload whose check has ended can be mapped."))
    if not Path(arguments.path).exists():
        raise InvalidStateError(_("The uploaded files are no longer on the server. Upload them again."))
    remembered = Corpus.objects.filter(name=arguments.name).values_list("import_mapping", flat=True).first()
    mapping = merge_mappings(remembered or _get_previous_mapping(job), arguments.mapping)
    table = read_input_table(
        Path(arguments.path), arguments.get_temporary_paths()[0], mapping, arguments.encoding
    )
    initial = {"update": arguments.update, "label_source": arguments.label_source}
    if is_fragment_request(
        request
    ):  # A column's target changed: refresh the value fields without validating.
        return MappingForm(None, table=table, mapping=mapping, initial=initial | request.POST.dict())
    return MappingForm(get_form_data(request)[0], table=table, mapping=mapping, initial=initial)


def _get_previous_mapping(job: Job) -> ImportMapping | None:
    """Return the mapping of the user's last mapped upload under the same corpus name, if its files remain."""
    checks = Job.objects.filter(kind=job.kind, subject=job.subject, created_by=job.created_by, pk__lt=job.pk)
    for arguments in map(ImportCheckArguments.from_job, checks.defer("result").order_by("-pk")):
        if arguments.uploaded and arguments.mapping and Path(arguments.path).exists():
            return arguments.mapping
    return None


@require_POST
@require_admin
def confirm_upload(request: SignedInRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk)
    with report_errors_as_messages(request):
        job = confirm_import(check=job, actor=request.user)
    return redirect(job)
