"""Transcribe the recordings of a corpus that have no transcript."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.utils.translation import gettext as _

from modeling.audio import waveform as audio
from modeling.errors import UserFacingError
from modeling.llm.pool import map_concurrently
from modeling.llm.transcription import transcribe_audio
from modeling.transcripts import Transcript
from reviewapp.corpora.services import transcripts
from reviewapp.jobs.runner import ProgressReporter, build_batch_result, check_batch_result
from reviewapp.models import Corpus, Job, Recording
from reviewapp.providers.queries import get_allowed_hosts
from reviewapp.providers.services.configuration import format_call_count, require_service

# Each recording with its (transcript, model name), or with an error.
Outcomes = Iterator[tuple[Recording, tuple[Transcript, str] | UserFacingError]]


def run_transcription(
    job: Job, arguments: transcripts.TranscriptionArguments, progress: ProgressReporter
) -> dict[str, Any]:
    corpus = arguments.corpus
    recordings, failures = (
        list(transcripts.select_untranscribed_recordings(corpus.pk).defer("peaks").order_by("pk")),
        {},
    )
    if recordings:
        outcomes = (
            _transcribe_locally(recordings, arguments.model, progress)
            if arguments.model
            else _transcribe_remotely(recordings, corpus, progress)
        )
        for done_count, (recording, outcome) in enumerate(outcomes, 1):
            if isinstance(outcome, UserFacingError):
                failures[recording] = str(outcome)
            else:
                transcripts.store_machine_transcript(
                    recording=recording, transcript=outcome[0], model=outcome[1]
                )
            progress(_("Transcribing"), done_count, len(recordings))
    skipped_count = corpus.recordings.count() - len(recordings)
    return check_batch_result(build_batch_result(len(recordings), failures, skipped_count=skipped_count))


def _transcribe_locally(recordings: Sequence[Recording], model: str, progress: ProgressReporter) -> Outcomes:
    progress(_("Loading the model"))
    from modeling.neural.asr import Recogniser

    recogniser = Recogniser(model)
    progress(_("Transcribing"), 0, len(recordings))
    for recording in recordings:
        try:
            waveform = audio.decode(recording.playback)
        except UserFacingError as error:
            yield recording, error
        else:
            yield recording, (recogniser.transcribe(waveform, recording.language), model)


def _transcribe_remotely(
    recordings: Sequence[Recording], corpus: Corpus, progress: ProgressReporter
) -> Outcomes:
    from modeling.llm.client import Client

    service = require_service("transcription", [corpus])
    progress.log_message(format_call_count(len(recordings), service))
    # A generator, so that the permissions are read again before each request.
    requests = ((recording, get_allowed_hosts([corpus.pk])) for recording in recordings)
    with Client(service) as client:

        def send_request(request: tuple[Recording, set[str]]) -> tuple[Transcript, str]:
            recording, allowed_hosts = request
            return transcribe_audio(
                client, recording.playback, recording.language, allowed_hosts=allowed_hosts
            )

        for (recording, _hosts), outcome in map_concurrently(send_request, requests, service.concurrency):
            yield recording, outcome
