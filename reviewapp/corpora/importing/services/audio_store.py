"""Move staged audio into the media directory, consistently with the database."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings
from django.db import Error, transaction

from modeling.storage import copy_file_atomically, sync_directory
from reviewapp.corpora.importing.staging import StagedAudio
from reviewapp.models import PendingImport, Recording

# The suffix of an empty marker file, which exists while a recording's directory may have no committed row.
MARKER_SUFFIX = ".moving"

# An unsaved recording, its decoded audio, and the directory that holds the audio files.
type AudioMove = tuple[Recording, StagedAudio, Path]


def delete_orphaned_audio(markers: Iterable[Path] | None = None) -> None:
    """Delete the moved audio that has no row. Without `markers`, call inside `lock_imports`."""
    markers = list(settings.UPLOADS_DIR.glob(f"*{MARKER_SUFFIX}") if markers is None else markers)
    if not markers:
        return
    # Acquiring the write lock waits for an `add_recording` transaction to commit or roll back.
    with transaction.atomic():
        if PendingImport.objects.exists():
            return
    for marker in markers:
        if not Recording._base_manager.filter(public_id=marker.stem).exists():
            shutil.rmtree(Recording(public_id=marker.stem).directory, ignore_errors=True)
        marker.unlink(missing_ok=True)


@contextmanager
def track_moved_audio() -> Iterator[Callable[[Iterable[AudioMove]], None]]:
    """Yield a function that moves staged audio. If the block raises, delete the audio that has no row.

    Call the function inside `lock_imports`, or inside the transaction that inserts the rows.
    """
    markers: list[Path] = []
    audio_root = Recording().directory.parent

    def move_audio(moves: Iterable[AudioMove]) -> None:
        for recording, audio, staging_directory in moves:
            recording.sha256, recording.seconds = audio.sha256, audio.seconds
            recording.peaks, recording.contour = bytes.fromhex(audio.peaks), bytes.fromhex(audio.contour)
            recording.pauses, recording.faults = audio.pauses, " ".join(audio.faults)
            audio_root.mkdir(exist_ok=True)
            markers.append(settings.UPLOADS_DIR / f"{recording.public_id}{MARKER_SUFFIX}")
            markers[-1].touch()
            shutil.move(
                staging_directory,
                recording.directory,
                copy_function=lambda old, new: copy_file_atomically(Path(old), Path(new)),
            )
        if markers:
            sync_directory(audio_root)
            sync_directory(audio_root.parent)

    try:
        yield move_audio
    except BaseException:
        with suppress(Error, OSError):  # A worker's housekeeping retries.
            delete_orphaned_audio(markers)
        raise
    for marker in markers:
        marker.unlink(missing_ok=True)
