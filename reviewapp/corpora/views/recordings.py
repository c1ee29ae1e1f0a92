from uuid import UUID

from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _

from modeling.audio import quality
from reviewapp.core.web.edit_version import EditVersion
from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import get_form_data, report_errors_on_form
from reviewapp.corpora.forms.transcripts import TranscribeForm, TranscriptForm, format_segment
from reviewapp.corpora.forms.visits import DetailsForm
from reviewapp.corpora.queries.variables import format_value
from reviewapp.corpora.services import corrections, transcripts
from reviewapp.corpora.views.playback import serve_audited_audio
from reviewapp.models import Corpus, Recording, Registration, Transcript
from reviewapp.providers.views import get_readiness_context


@require_admin
def show_recording(request: SignedInRequest, public_id: UUID) -> HttpResponse:
    recording = get_object_or_404(Recording._base_manager, public_id=public_id)
    if recording.superseded:
        messages.warning(request, _("That recording has been superseded. It can be restored on this page."))
        return redirect(get_object_or_404(Registration, visit=recording.visit_id))
    form = DetailsForm(get_form_data(request)[0], recording)
    version = EditVersion(form, form.load_stored_values)
    if form.is_valid():
        with report_errors_on_form(form), version.check_unchanged():
            corrections.correct_recording(recording=recording, changes=form.get_changes(), actor=request.user)
            messages.success(request, _("The details are saved."))
            return redirect("recording", public_id)
    visit, original_id = recording.visit, recording.same_as_id or recording.pk
    explanations = recording.explanations.select_related("source", "analysis", "distillation")
    copies = Recording.objects.filter(Q(pk=original_id) | Q(same_as=original_id)).exclude(pk=recording.pk)
    context = {
        "recording": recording,
        "form": form,
        "explanations": explanations.order_by("source"),
        "faults": [quality.describe_fault(fault) for fault in recording.faults.split()],
        "copies": copies.select_related("visit__participant").defer("peaks", "contour"),
        "score_class": visit.scored_label,
        "variables": {
            row.variable: format_value(row.value)
            for row in visit.variable_values.select_related("variable").order_by("variable")
        },
        "label_changes": visit.label_changes.all(),
    }
    return render(request, "corpora/recording.html", context)


@require_admin
def serve_recording_audio(request: SignedInRequest, public_id: UUID) -> HttpResponseBase:
    return serve_audited_audio(request, get_object_or_404(Recording._base_manager, public_id=public_id))


@require_admin
def edit_transcript(request: SignedInRequest, public_id: UUID) -> HttpResponse:
    recording = get_object_or_404(Recording._base_manager, public_id=public_id)
    text = _load_editor_text(recording)
    form = TranscriptForm(*get_form_data(request), initial={"text": text})
    # On GET the version must be that of `text`, even if the transcript has changed since the query.
    version = EditVersion(
        form, lambda: {_("Transcript"): _load_editor_text(recording) if form.is_bound else text}
    )
    if form.is_valid():
        with report_errors_on_form(form):
            if form.has_changed():
                transcript, origin = form.parse_transcript()
                with version.check_unchanged():
                    transcripts.replace_transcript(
                        recording=recording, transcript=transcript, origin=origin, actor=request.user
                    )
            return redirect("recording", public_id)
    return render(request, "corpora/transcript.html", {"form": form, "recording": recording})


@require_admin
def transcribe_corpus(request: SignedInRequest, pk: int) -> HttpResponse:
    corpus, form = get_object_or_404(Corpus, pk=pk), TranscribeForm(*get_form_data(request))
    if form.is_valid():
        with report_errors_on_form(form):
            return redirect(
                transcripts.start_transcription(
                    corpus=corpus, **form.cleaned_data, remote="remote" in request.POST, actor=request.user
                )
            )
    untranscribed_count = transcripts.select_untranscribed_recordings(pk).count()
    context = {
        "corpus": corpus,
        "form": form,
        "untranscribed_count": untranscribed_count,
        **get_readiness_context("transcription", corpus, lambda _: untranscribed_count),
    }
    return render(request, "corpora/transcribe.html", context)


def _load_editor_text(recording: Recording) -> str:
    segments = Transcript.objects.filter(recording=recording).values_list("segments", flat=True).first()
    return "\n".join(format_segment(**segment) for segment in segments or ())
