"""Decode uploads in a subprocess, so that the web process never holds samples or runs FFmpeg.

The subprocess runs this module, without setting up Django.
"""

import gettext
import pickle
import subprocess
import sys
import threading
from pathlib import Path

from django.utils import translation

from modeling import messages
from modeling.errors import UserFacingError
from reviewapp.corpora.importing.staging import StagedAudio, stage_audio

TIMEOUT_SECONDS = 600
LOCALE_DIRECTORY = Path(__file__).parents[2] / "locale"

# Limits the memory of concurrent uploads: two hours of samples take 460 MB.
_subprocess_slots = threading.Semaphore(2)


def stage_audio_in_subprocess(source: Path, directory: Path) -> StagedAudio:
    """Return `stage_audio(source, directory)`, or raise its error in the active language."""
    locale = translation.to_locale(translation.get_language() or "en")
    with _subprocess_slots:
        process = subprocess.run(
            [sys.executable, "-P", "-m", __name__, str(source), str(directory), locale],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=TIMEOUT_SECONDS,
            check=True,
        )
    result: StagedAudio | Exception = pickle.loads(process.stdout)
    if isinstance(result, Exception):
        raise result
    return result


def _run_staging(source: str, directory: str, locale: str) -> StagedAudio | Exception:
    messages.translate = gettext.translation("django", LOCALE_DIRECTORY, [locale], fallback=True).gettext
    try:
        return stage_audio(Path(source), Path(directory))
    except (UserFacingError, OSError, MemoryError) as error:
        return error


if __name__ == "__main__":
    pickle.dump(_run_staging(*sys.argv[1:]), sys.stdout.buffer)
