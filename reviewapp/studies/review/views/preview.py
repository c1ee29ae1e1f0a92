"""The rater's page, shown to an admin. Nothing is saved."""

from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, render

from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import paginate_rows
from reviewapp.corpora.services import speech_tasks
from reviewapp.corpora.views.playback import serve_audited_audio
from reviewapp.models import Case, Recording, Study, User
from reviewapp.studies.review import blinding
from reviewapp.studies.review.views.cases import build_page_context
from reviewapp.studies.services import studies


@require_admin
def preview_study(request: HttpRequest, pk: int, rater: int) -> HttpResponse:
    study = get_object_or_404(Study, pk=pk)
    queue = blinding.PreviewQueue(get_object_or_404(User, pk=rater), study)
    if not queue.steps:
        raise Http404
    page = paginate_rows(request, queue.steps, 1)
    case = Case.objects.get(pk=page[0].case.case_id)
    if study.state == Study.State.DRAFT:
        studies.populate_case_preview(case, speech_tasks.load_material_lookup())
    context = build_page_context(queue.get_preview_page(page.number - 1, case)) | {
        "study": study,
        "page": page,
        "preview": f"?page={page.next_page_number()}" if page.has_next() else study.get_absolute_url(),
        "recording_url": f"/studies/sound/{case.recording.public_id}/",
    }
    return render(request, "studies/review/page.html", context)


@require_admin
def serve_preview_audio(request: SignedInRequest, public_id: UUID) -> HttpResponseBase:
    return serve_audited_audio(request, get_object_or_404(Recording._base_manager, public_id=public_id))
