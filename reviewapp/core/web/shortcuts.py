"""Helpers that views of every feature share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.forms import BaseForm
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header
from whitenoise.middleware import WhiteNoiseMiddleware
from whitenoise.responders import MissingFileError, StaticFile

from modeling.errors import UserFacingError
from reviewapp.core.result_cache import CachedResult
from reviewapp.core.tables.writers import FORMATS


def render_page(
    request: HttpRequest, template_name: str, context: Mapping[str, Any], status: int = 200
) -> HttpResponse:
    """Render `template_name`, or only its `live` partial if htmx sent `request`."""
    if not is_fragment_request(request):
        return render(request, template_name, context, status=status)
    response = render(request, f"{template_name}#live", context, status=status)
    response["HX-Retarget"] = "#live"
    return response


def get_slow_result[Value](request: HttpRequest, result: CachedResult[Value]) -> Value | None:
    """Return `result`'s value, or None on a cache miss during a navigation. htmx then requests it."""
    return result.get() if is_page_request(request) else result.get_or_compute()


@contextmanager
def report_errors_on_form(form: BaseForm) -> Iterator[None]:
    """Catch a UserFacingError and add it to `form` as a non-field error."""
    try:
        yield
    except UserFacingError as error:
        form.add_error(None, str(error))


@contextmanager
def report_errors_as_messages(request: HttpRequest) -> Iterator[None]:
    """Catch a UserFacingError and queue it as an error message for the next page."""
    try:
        yield
    except UserFacingError as error:
        messages.error(request, str(error))


def get_form_data(request: HttpRequest) -> tuple[Any, Any]:
    """Return a form's `data` and `files` arguments, which are None unless the method is POST."""
    return (request.POST, request.FILES) if request.method == "POST" else (None, None)


def paginate_rows(request: HttpRequest, rows: Any, page_size: int = 50) -> Page:
    """Return the page of `rows` that the `page` query parameter selects."""
    return Paginator(rows, page_size).get_page(request.GET.get("page"))


def stream_table(
    name: str, extension: str, columns: Sequence[str], rows: Iterable[Any]
) -> StreamingHttpResponse:
    """Stream `rows` as the attachment `name`.`extension`. Raise Http404 for an unknown `extension`."""
    if extension not in FORMATS:
        raise Http404
    table_format = FORMATS[extension]
    response = StreamingHttpResponse(
        table_format.write(columns, rows), content_type=table_format.content_type
    )
    response["Content-Disposition"] = content_disposition_header(True, f"{name}.{extension}") or ""
    return response


def serve_seekable_file(request: HttpRequest, path: Path, content_type: str) -> HttpResponseBase:
    """Serve `path` with support for the Range header, which FileResponse ignores and seeking requires."""
    # The real modification time would reveal the import order, which often correlates with the labels.
    headers = [("Content-Type", content_type), ("Accept-Ranges", "bytes"), ("ETag", '"fixed"')]
    headers.append(("Last-Modified", "Sat, 01 Jan 2000 00:00:00 GMT"))
    try:
        return WhiteNoiseMiddleware.serve(StaticFile(str(path), headers), request)
    except MissingFileError:
        raise Http404 from None


def is_page_request(request: HttpRequest) -> bool:
    """Return whether `request` is a browser navigation, as opposed to a script's or an API client's."""
    return "text/html" in request.headers.get("Accept", "") and not is_fragment_request(request)


def is_fragment_request(request: HttpRequest) -> bool:
    """Return whether htmx sent `request`."""
    return "HX-Request" in request.headers
