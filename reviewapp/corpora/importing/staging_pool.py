"""A process pool for staging. Threads scale poorly, because PyAV acquires the GIL for every packet."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from modeling.errors import UserFacingError
from reviewapp.corpora.importing.staging import StagedAudio, stage_audio

MAX_WORKERS = min(8, os.cpu_count() or 1)
# With fewer files, starting the processes takes longer than they save.
MIN_FILE_COUNT = 30


@contextmanager
def open_staging_pool(file_count: int) -> Iterator[Callable[[Path, Path], StagedAudio]]:
    """Yield a `stage_audio` function that up to AT_ONCE threads can call concurrently."""

    def stage_in_subprocess(source: Path, directory: Path) -> StagedAudio:
        try:
            return pool.submit(stage_audio, source, directory).result()
        except UserFacingError:
            return stage_audio(source, directory)  # Raises again, in the user's language.

    # A spawned process changes to the working directory, which may be inaccessible under `sudo -u`.
    if file_count < MIN_FILE_COUNT or not os.access(Path.cwd(), os.X_OK):
        yield stage_audio
        return
    with ProcessPoolExecutor(MAX_WORKERS, multiprocessing.get_context("spawn"), _initialize_worker) as pool:
        yield stage_in_subprocess


def _initialize_worker() -> None:
    """Ignore Ctrl+C, which the parent handles, and exit if the parent is killed."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
