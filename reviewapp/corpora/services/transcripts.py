from dataclasses import dataclass

from django.db import transaction
from django.db.models import QuerySet

from modeling import transcripts
from modeling.pretrained import hub
from reviewapp.audit.services import record_event
from reviewapp.jobs.registry import JobArguments, register_job_kind
from reviewapp.jobs.services import get_or_create_job
from reviewapp.models import Corpus, Job, Recording, Transcript, User
from reviewapp.providers.services.configuration import require_service


@register_job_kind(
    Job.Kind.TRANSCRIBE,
    handler="reviewapp.corpora.handlers.run_transcription",
    queue="long",
    unredacted=("subject", "model"),
)
@dataclass(frozen=True)
class TranscriptionArguments(JobArguments):
    corpus: Corpus
    model: str | None  # A local Whisper model, or None for the transcription service.


def select_untranscribed_recordings(corpus_id: int) -> QuerySet[Recording]:
    return Recording.objects.filter(corpus=corpus_id, transcript=None)


def start_transcription(
    *, corpus: Corpus, model: str = "", remote: bool = False, actor: User | None, queue: bool = True
) -> Job:
    """Return a job that uses the local Whisper `model`, or the transcription service if `remote` is set."""
    if remote:
        require_service("transcription", [corpus])
    else:
        hub.require_model(model := model or transcripts.DEFAULT_MODEL)
    arguments = TranscriptionArguments(corpus, None if remote else model)
    return get_or_create_job(arguments, subject=corpus.name, actor=actor, queue=queue)


def store_machine_transcript(*, recording: Recording, transcript: transcripts.Transcript, model: str) -> None:
    """Store `transcript`, unless the recording received one while the job was running."""
    fields = Transcript.build_fields(transcript, Transcript.Origin.MACHINE, model)
    Transcript.objects.get_or_create(recording=recording, defaults=fields)


@transaction.atomic
def replace_transcript(
    *, recording: Recording, transcript: transcripts.Transcript, origin: str, actor: User
) -> None:
    """Replace the stored transcript. An empty `transcript` deletes it, so that it is transcribed again."""
    Transcript.objects.filter(recording=recording).delete()
    if transcript.segments:
        Transcript.objects.create(recording=recording, **Transcript.build_fields(transcript, origin))
    record_event(actor, "transcript.replaced", recording)
