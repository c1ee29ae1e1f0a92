"""Detection of recordings that lost a channel or track, and replacement of their playback files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from django.conf import settings
from django.db import transaction
from django.utils.translation import gettext as _

from modeling.audio.waveform import SAMPLE_RATE, decode
from modeling.storage import copy_file_atomically
from reviewapp.audit.services import record_event
from reviewapp.corpora.importing.staging import StagedAudio
from reviewapp.jobs.registry import JobArguments, register_job_kind
from reviewapp.jobs.services import get_or_create_job
from reviewapp.models import Corpus, Job, Recording, Run, Screening, Study, Transcript, User

# The rounding error between two 16-bit copies of one signal, with a margin for FFmpeg's versions.
SAMPLE_TOLERANCE = 8 / 32768


@register_job_kind(
    Job.Kind.REDECODE,
    handler="reviewapp.redecoding.handlers.run_redecoding",
    queue="long",
    unredacted=("subject", "confirmed"),
)
@dataclass(frozen=True)
class RedecodingArguments(JobArguments):
    corpus: Corpus
    apply: bool = False  # If false, the job only lists the affected recordings.
    # The keys of the dependents whose recordings may change. Any other dependent keeps its old audio.
    confirmed: list[str] = field(default_factory=list)
    delete_transcripts: bool = False

    def get_temporary_paths(self) -> list[Path]:
        return [settings.UPLOADS_DIR / f"redecoding-{self.corpus.pk}"]


@dataclass(frozen=True)
class Dependent:
    """A study, run or screening that used a recording's audio."""

    key: str
    name: str
    url: str


def start_redecoding(arguments: RedecodingArguments, *, actor: User | None, queue: bool = True) -> Job:
    return get_or_create_job(arguments, subject=arguments.corpus.name, actor=actor, queue=queue)


def list_dependents(recording: Recording) -> list[Dependent]:
    studies = Study.objects.filter(cases__recording=recording).distinct()
    runs = {
        *Run.objects.filter(members__recording=recording),
        *Run.objects.filter(predictions__recording=recording),
    }
    screenings = Screening.objects.filter(findings__recording=recording).distinct()
    names: list[tuple[Study | Run | Screening, str]] = [
        *((study, f"{_('Study')} {study}") for study in studies),
        *((run, str(run)) for run in sorted(runs, key=lambda run: run.pk)),
        *((screening, f"{_('Screening')} {screening.pk}") for screening in screenings),
    ]
    return [
        Dependent(f"{row._meta.model_name}:{row.pk}", name, row.get_absolute_url()) for row, name in names
    ]


def is_audio_outdated(recording: Recording, staged: StagedAudio, staged_playback: Path) -> bool:
    """Return whether the stored audio differs from a new decoding by more than its gain."""
    stored, current = decode(recording.playback), decode(staged_playback)
    if abs(len(stored) - len(current)) > SAMPLE_RATE // 5:
        return True
    # An attempt that was killed before its commit leaves the new file with the old row.
    stored_peaks, peaks = (
        np.array(list(data)) for data in (bytes(recording.peaks), bytes.fromhex(staged.peaks))
    )
    if np.abs(stored_peaks - peaks).max() > 2:
        return True
    stored, current = stored[: len(current)], current[: len(stored)]
    stored *= float(stored @ current) / max(float(stored @ stored), 1e-12)
    return bool(np.abs(stored - current).max() > SAMPLE_TOLERANCE)


@transaction.atomic
def replace_audio(
    recording: Recording,
    staged: StagedAudio,
    staged_playback: Path,
    *,
    confirmed: Sequence[str],
    delete_transcript: bool,
    actor: User | None,
) -> bool:
    """Store the new decoding. Return false if `recording` is deleted or has an unconfirmed dependent."""
    keys = [dependent.key for dependent in list_dependents(recording)]
    if not set(keys) <= set(confirmed) or not Recording.objects.filter(pk=recording.pk).update(
        seconds=staged.seconds,
        peaks=bytes.fromhex(staged.peaks),
        contour=bytes.fromhex(staged.contour),
        pauses=staged.pauses,
        faults=" ".join(staged.faults),
    ):
        return False
    # These are keyed by the recording's id. Encoder features are keyed by the playback file's digest.
    recording.replies.all().delete()
    if delete_transcript:
        Transcript.objects.filter(recording=recording, origin=Transcript.Origin.MACHINE).delete()
    record_event(actor, "recording.redecoded", recording, " ".join(keys))
    copy_file_atomically(staged_playback, recording.playback)
    return True
