"""The job that lists the recordings that lost a channel or track, and decodes their originals again."""

import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from modeling.audio.transcoding import count_channels
from modeling.errors import UserFacingError
from reviewapp.corpora.importing.staging import stage_audio
from reviewapp.jobs.runner import ProgressReporter
from reviewapp.models import Job, Recording
from reviewapp.redecoding import services


def run_redecoding(
    job: Job, arguments: services.RedecodingArguments, progress: ProgressReporter
) -> dict[str, Any]:
    recordings = list(arguments.corpus.recordings.only("public_id", "code", "peaks").order_by("pk"))
    affected, failures = [], []
    for done_count, recording in enumerate(recordings, 1):
        try:
            if outcome := _process_recording(recording, job, arguments):
                affected.append(outcome)
        except UserFacingError as error:
            failures.append({"recording": recording.code, "reason": str(error)})
        progress(_("Decoding audio"), done_count, len(recordings))
    pending = [outcome for outcome in affected if not outcome["redecoded"]]
    keys = {dependent["key"] for outcome in pending for dependent in outcome["dependents"]}
    return {
        "recordings": affected,
        "done": len(affected) - len(pending),
        "pending": len(pending),
        "unconfirmed": ",".join(sorted(keys)),
        "failures": failures,
    }


def _process_recording(
    recording: Recording, job: Job, arguments: services.RedecodingArguments
) -> dict[str, Any] | None:
    """Return the recording's entry in the job's result, or None if its stored audio is complete."""
    channel_counts = count_channels(recording.original)
    if channel_counts in ([1], [2]):
        return None
    [staging_root] = arguments.get_temporary_paths()
    staging_root.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=staging_root) as name:
        directory = Path(name) / "staged"
        staged, playback = stage_audio(recording.original, directory), directory / recording.playback.name
        if not services.is_audio_outdated(recording, staged, playback):
            return None
        is_redecoded = arguments.apply and services.replace_audio(
            recording,
            staged,
            playback,
            confirmed=arguments.confirmed,
            delete_transcript=arguments.delete_transcripts,
            actor=job.created_by,
        )
    return {
        "recording": recording.code,
        "public_id": str(recording.public_id),
        "channels": channel_counts,
        "dependents": [asdict(dependent) for dependent in services.list_dependents(recording)],
        "redecoded": is_redecoded,
    }
