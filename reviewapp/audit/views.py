from typing import cast

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.translation import gettext as _

from reviewapp.audit.forms import AuditFilterForm
from reviewapp.audit.queries import AuditEntry, iter_entries
from reviewapp.core.web.permissions import require_admin
from reviewapp.core.web.shortcuts import paginate_rows, render_page, stream_table

MAX_XLSX_ROWS = 2**20 - 1


@require_admin
def list_events(request: HttpRequest) -> HttpResponse:
    return _render_events(request, AuditFilterForm(request.GET))


@require_admin
def export_events(request: HttpRequest, extension: str) -> HttpResponseBase:
    form = AuditFilterForm(request.GET)
    events = form.filter_events()
    if extension == "xlsx" and events.count() > MAX_XLSX_ROWS:
        form.add_error(None, _("An Excel sheet cannot hold so many rows. Choose fewer days, or CSV."))
    if form.errors:
        return _render_events(request, form)
    return stream_table("audit", extension, AuditEntry._fields, iter_entries(events))


def _render_events(request: HttpRequest, form: AuditFilterForm) -> HttpResponse:
    page = paginate_rows(request, form.filter_events(), 100)
    context = {
        "form": form,
        "page": page,
        "entries": iter_entries(cast(QuerySet, page.object_list)),
    }
    return render_page(request, "audit/index.html", context, status=400 if form.errors else 200)
