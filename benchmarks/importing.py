"""Importing phone recordings of a minute, against the ffmpeg command run on each file."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.results import build_result
from modeling.audio.waveform import SAMPLE_RATE, compute_peaks
from tests.files import write_manifest
from tests.server import Server

RECORDING_COUNT = 327


def run_ffmpeg(*arguments: object) -> bytes:
    return subprocess.run(
        ["ffmpeg", "-v", "error", *map(str, arguments)], check=True, capture_output=True
    ).stdout


def run_benchmark(data: Path) -> dict:
    """CogReview's time includes startup, validation, copying the originals and the database writes."""
    with tempfile.TemporaryDirectory() as name:
        directory, site = Path(name), Server(Path(name))
        speech = max((data / "mandarin/long").iterdir(), key=lambda path: path.stat().st_size)
        run_ffmpeg("-i", speech, "-t", 60, "-ar", 44100, directory / "phone.m4a")
        files = [directory / f"{number}.m4a" for number in range(RECORDING_COUNT)]
        for number, path in enumerate(files):
            run_ffmpeg("-i", directory / "phone.m4a", "-c", "copy", "-metadata", f"title={number}", path)
        manifest = write_manifest(
            directory, [{"participant_id": path.stem, "audio": path.name} for path in files]
        )
        site.run_command("migrate")

        start_time = time.perf_counter()
        report = json.loads(site.run_command("import_corpus", manifest, "--name", "c", "--json"))
        cogreview_seconds, start_time = time.perf_counter() - start_time, time.perf_counter()
        mono = ["-ac", 1, "-ar", SAMPLE_RATE]
        for path in files:
            samples = run_ffmpeg(
                "-i", path, *mono, "-sample_fmt", "s16", path.with_suffix(".flac"), *mono, "-f", "f32le", "-"
            )
            compute_peaks(np.frombuffer(samples, np.float32))
        baseline_seconds = time.perf_counter() - start_time

        [(seconds,)] = site.run_query("select distinct seconds from reviewapp_recording")
        assert report["new_recordings"] == RECORDING_COUNT
        assert abs(seconds - len(samples) / 4 / SAMPLE_RATE) < 0.05
    return build_result("import", cogreview_seconds, baseline_seconds, "s")
