"""The rater's pages. All displayed data comes from `blinding`."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.contrib.auth.decorators import login_not_required
from django.http import HttpResponse, HttpResponseBase, JsonResponse, QueryDict
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.views.decorators.csrf import ensure_csrf_cookie
from django.views.decorators.http import require_POST

if TYPE_CHECKING:
    from reviewapp.models import User

from modeling.errors import UserFacingError
from reviewapp.core.web.permissions import SignedInRequest
from reviewapp.core.web.shortcuts import is_page_request, paginate_rows
from reviewapp.corpora.views.playback import serve_audited_audio
from reviewapp.explanations.rendering import render_explanation
from reviewapp.studies.review import blinding
from reviewapp.studies.review.blinding import ReviewContent, ReviewPage, ReviewQueue
from reviewapp.studies.review.forms import EditForm
from reviewapp.studies.review.services import (
    StaleDraftError,
    SubmissionLockedError,
    UnannouncedFinalityError,
    save_draft,
    submit_answers,
    write_transaction,
)


def list_cases(request: SignedInRequest) -> HttpResponse:
    entries = blinding.list_cases(request.user)
    regular_entries = [entry for entry in entries if not entry.practice]
    context = {
        "page": paginate_rows(request, entries, 200),
        "total": len(regular_entries),
        "finished": sum(entry.finished for entry in regular_entries),
        "waiting": any(entry.open and not step.submitted for entry in entries for step in entry.steps),
    }
    return render(request, "studies/review/list.html", context)


def show_next_step(request: SignedInRequest) -> HttpResponse:
    """Render the first pending step. A browser gets no redirect, because the page replaces its own URL."""
    queue = ReviewQueue.load_open_studies(request.user)
    step = queue.find_next_step()
    if step and is_page_request(request):
        return _render_page(request, queue.get_page(step), queue)
    return redirect(step.url if step else "my_cases")


def show_step(request: SignedInRequest, case: UUID, step: int | None = None) -> HttpResponse:
    """Render a step. Without `step`, redirect to the case's first pending step."""
    queue = ReviewQueue.load_with_case(request.user, case)
    requested_step, pending_step = queue.get_step(case, step or 1), queue.find_pending_step(case)
    if step is None and pending_step and pending_step.number > 1:
        return redirect(pending_step.url)
    return _render_page(request, queue.get_page(requested_step), queue)


def prefetch_next_step(request: SignedInRequest, case: UUID, step: int = 1) -> HttpResponse:
    """Render the form of the next pending step, which the page prefetches."""
    queue = ReviewQueue.load_open_studies(request.user)
    current = queue.get_step(case, step)
    if upcoming := queue.find_next_step(current):
        return HttpResponse(_render_form(queue.get_page(upcoming, preceding=[current])))
    return HttpResponse(status=204)


def serve_audio(request: SignedInRequest, case: UUID) -> HttpResponseBase:
    return serve_audited_audio(request, blinding.get_recording(request.user, case))


def _wrap_json_view(handler: Callable[[User, QueryDict, UUID, int], dict[str, Any]]) -> Callable[..., Any]:
    """Turn `handler` into a POST view that returns its result, or its error, as JSON."""

    @require_POST
    @login_not_required
    @wraps(handler)
    def handle_post(request: SignedInRequest, case: UUID, step: int = 1) -> HttpResponse:
        # `fetch` would follow the login redirect and treat the sign-in page as success.
        if not request.user.is_authenticated:
            return JsonResponse({}, status=401)
        try:
            return JsonResponse(handler(request.user, request.POST, case, step))
        except StaleDraftError as error:
            return JsonResponse({"error": str(error), "version": error.version}, status=409)
        except SubmissionLockedError as error:
            return JsonResponse({"error": str(error), "final": True}, status=422)
        except UnannouncedFinalityError as error:
            return JsonResponse({"error": str(error), "finality": error.finality}, status=422)
        except UserFacingError as error:
            return JsonResponse({"error": str(error), "field": getattr(error, "field", None)}, status=422)

    return handle_post


@_wrap_json_view
def post_draft(rater: User, data: QueryDict, public_id: UUID, step_number: int) -> dict[str, Any]:
    with write_transaction():
        content = blinding.get_review_content(rater, public_id, step_number)
        saved = save_draft(content=content, edit=EditForm(content, data).get_edit())
    return {
        "version": saved.version,
        "submitted": saved.submitted,
        "changes": _render_changes(content, saved.fields),
    }


@_wrap_json_view
def post_submission(rater: User, data: QueryDict, public_id: UUID, step_number: int) -> dict[str, Any]:
    with write_transaction():
        queue = ReviewQueue.load_with_case(rater, public_id)
        content = queue.get_content(queue.get_step(public_id, step_number))
        saved = submit_answers(content=content, edit=EditForm(content, data).get_edit())
    current = queue.get_step(public_id, step_number)
    # A practice step is shown again, with its feedback.
    upcoming = current if current.practice else queue.find_next_step(current)
    response = {
        "version": saved.version,
        "submitted": saved.submitted,
        "next": None,
        "form": None,
        "ahead": None,
    }
    if upcoming:
        response["next"] = upcoming.id
        # `loaded` is the prefetched step. Its finality notice assumed that this step would get scores.
        if upcoming.id != data.get("loaded") or saved.fields.get("flagged"):
            response["form"] = _render_form(queue.get_page(upcoming))
        if after_upcoming := queue.find_next_step(upcoming):
            response["ahead"] = _render_form(queue.get_page(after_upcoming, preceding=[upcoming]))
    return response | queue.get_progress()


def build_page_context(review_page: ReviewPage) -> dict[str, Any]:
    fields = {panel.revision_field: panel.text for panel in review_page.panels}
    fields |= review_page.draft.fields if review_page.draft else {}
    return {
        "review_page": review_page,
        "draft": review_page.draft,
        "fields": fields,
        "flag_choices": review_page.flag_choices,
        "recording_url": f"/review/{review_page.step.case.public_id}/",
    }


@ensure_csrf_cookie
def _render_page(request: SignedInRequest, review_page: ReviewPage, queue: ReviewQueue) -> HttpResponse:
    return render(request, "studies/review/page.html", build_page_context(review_page) | queue.get_progress())


def _render_form(review_page: ReviewPage) -> str:
    return render_to_string("studies/review/case.html", build_page_context(review_page))


def _render_changes(content: ReviewContent, fields: dict[Any, str]) -> dict[str, str]:
    """Return the HTML of each revised explanation, with its tracked changes, by revision field."""
    return {
        name: render_explanation(panel.text, panel.quotes, fields[name])
        for panel in content.panels
        if (name := panel.revision_field) and fields.get(name, panel.text) != panel.text
    }
