import os
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import httpx2
import platformdirs

from modeling.audio import waveform
from modeling.llm.encoding import encode_clips
from tests.files import read_csv
from tests.services import wait_until

FIND_PYTHON = Path(__file__).parents[2] / "deploy/find-python"
EXPLANATION = ("受试者在叙述中多次停顿，存在找词困难，并反复使用指代不明的词语。" * 20)[:560]
INSTRUCTION = "请介绍自己。"
SCALES = ("a1", "a2", "b1", "b2")  # The names of the four scores in the alternatives.
Scores = tuple[int, ...]


def get_expected_scores(case: int) -> Scores:
    """Return the scores of a pre-rated `case`: two for each of two explanations."""
    return tuple(case // 5**index % 5 + 1 for index in range(4))


class Site(ABC):
    """A running server with a study of `cases` assigned to `raters`, who score everything 4."""

    NAME: str
    START: str  # the address that takes a rater to their case
    NEXT: str  # the selector of the button that submits
    CASE: str  # JavaScript for something that differs from case to case
    PLAYABLE: str  # JavaScript for whether its recording can play
    BLOCKED: tuple[str, ...] = ()
    url: str

    def __init__(self, data: Path, cases: int, raters: int, seconds: float = 60) -> None:
        self.data, self.cases, self.raters, self.seconds = data, cases, raters, seconds

    def __enter__(self) -> Self:
        with ExitStack() as self.resources:
            self.directory = Path(self.resources.enter_context(tempfile.TemporaryDirectory()))
            self.start_server(self._write_audio(self.directory / "media"))
            self.close = self.resources.pop_all().close
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    @abstractmethod
    def start_server(self, transcript: str) -> None:
        """Start the server and create the study. The recording of case N is media/N.mp3."""

    @abstractmethod
    def sign_in(self, rater: int) -> httpx2.Client: ...

    @abstractmethod
    def enter_scores(self, page: Any) -> None: ...

    @abstractmethod
    def rate_cases(self, client: httpx2.Client) -> Iterator[None]:
        """Submit a case and load the next on each iteration, without audio or draft requests."""

    @abstractmethod
    def rate_all(self) -> None:
        """Store `get_expected_scores` for every case."""

    @abstractmethod
    def export_csv(self) -> tuple[float, bytes]:
        """Return the export's duration in seconds, without startup, and its content."""

    @abstractmethod
    def parse_scores(self, rows: list[dict[str, str]]) -> list[tuple[int, Scores]]:
        """Return the number and scores of each rated case in an export's `rows`."""

    def read_stored_scores(self) -> list[tuple[int, Scores]]:
        return self.parse_scores(read_csv(self.export_csv()[1]))

    def launch_server(self, *command: object, **variables: str) -> None:
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        server = subprocess.Popen(
            [*map(str, command)], cwd=self.directory, env=os.environ | variables, **quiet
        )
        self.resources.enter_context(server)
        self.resources.callback(server.kill)
        wait_until(self._is_responding, 300)

    def _is_responding(self) -> bool:
        with suppress(httpx2.TransportError):
            return bool(httpx2.get(self.url, trust_env=False))
        return False

    def _write_audio(self, directory: Path) -> str:
        """Write Mandarin speech as an MP3 for each case, and return its transcript."""
        rows = read_csv((self.data / "mandarin/transcripts.csv").read_bytes())
        longest = max(rows, key=lambda row: len(row["text"]))
        samples = waveform.decode(self.data / "mandarin" / longest["path"])
        samples = samples[: int(self.seconds * waveform.SAMPLE_RATE)]
        waveform.write_playback(samples, directory / "sound.flac")
        [clip] = encode_clips(
            [directory / "sound.flac"], len(samples)
        )  # half the size of WAV, so it must be MP3
        (directory / "sound.mp3").write_bytes(clip.data)
        # Use a distinct name per case, so that the browser's cache does not serve it.
        for number in range(self.cases):
            os.link(directory / "sound.mp3", directory / f"{number}.mp3")
        return longest["text"]


def install_package(requirement: str, python_version: str) -> Path:
    """Install `requirement` in a cached environment outside the project (Potato is GPL). Return its bin/."""
    environment = platformdirs.user_cache_path("cogreview-benchmarks") / f"{requirement}-py{python_version}"
    if not (environment / "installed").exists():
        python = subprocess.check_output(
            [FIND_PYTHON, python_version], env=os.environ | {"PYTHON": ""}, text=True
        )
        subprocess.run([python.strip(), "-m", "venv", "--clear", environment], check=True)
        installer = [
            "uv",
            "pip",
            "install",
            "--system-certs",
            "--compile-bytecode",
            "--python",
            str(environment),
        ]
        if not shutil.which("uv"):
            installer = [str(environment / "bin/pip"), "install"]
        subprocess.run([*installer, "--quiet", requirement], check=True)
        (environment / "installed").touch()
    return environment / "bin"
