from django.http import HttpResponse, HttpResponseBase

from reviewapp.audit.services import record_access
from reviewapp.core.web.permissions import SignedInRequest
from reviewapp.core.web.shortcuts import serve_seekable_file
from reviewapp.models import Recording


def serve_audited_audio(request: SignedInRequest, recording: Recording) -> HttpResponseBase:
    """Serve the audio on GET, which may be a preload. Record playback on POST, which the player sends."""
    if request.method == "POST":
        record_access(request.user, "recording.played", recording)
        return HttpResponse(status=204)
    response = serve_seekable_file(request, recording.playback, "audio/flac")
    record_access(request.user, "recording.sent", recording)
    return response
