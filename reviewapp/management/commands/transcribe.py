from argparse import ArgumentParser
from typing import Any

from modeling.transcripts import DEFAULT_MODEL
from reviewapp.corpora.services import transcripts
from reviewapp.management.base import JobCommand, get_by_name
from reviewapp.models import Corpus, Job


class Command(JobCommand):
    help = "Transcribe a corpus's recordings that have no transcript."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--corpus", required=True)
        backend_group = parser.add_mutually_exclusive_group()
        backend_group.add_argument(
            "--model", default="", help=f"A Whisper model's name or directory. Default: {DEFAULT_MODEL}."
        )
        backend_group.add_argument(
            "--remote", action="store_true", help="Use the service in COGREVIEW_ASR_BASE_URL."
        )

    def start(self, options: dict[str, Any]) -> Job:
        return transcripts.start_transcription(
            corpus=get_by_name(Corpus.objects.all(), options["corpus"]),
            model=options["model"],
            remote=options["remote"],
            queue=options["queue"],
            actor=None,
        )
