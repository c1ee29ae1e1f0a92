import re

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.models import Corpus
from reviewapp.redecoding.services import RedecodingArguments, start_redecoding


@require_POST
@require_admin
def redecode_audio(request: SignedInRequest, pk: int) -> HttpResponse:
    arguments = RedecodingArguments(
        corpus=get_object_or_404(Corpus, pk=pk),
        apply="apply" in request.POST,
        confirmed=re.findall(r"[a-z]+:[0-9]+", request.POST.get("confirm", "")),
        delete_transcripts="delete_transcripts" in request.POST,
    )
    return redirect(start_redecoding(arguments, actor=request.user))
