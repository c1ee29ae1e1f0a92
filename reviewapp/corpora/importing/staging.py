"""Decoding of a recording into a staging directory, which an import then moves to the media directory."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from modeling.audio import matching, quality, silence, waveform
from modeling.storage import copy_file_atomically, hash_file, write_file_atomically


@dataclass(frozen=True)
class StagedAudio:
    sha256: str
    seconds: float
    peaks: str  # Hexadecimal.
    contour: str  # Hexadecimal.
    pauses: list[list[float]]
    faults: list[str]


def stage_audio(source: Path, directory: Path) -> StagedAudio:
    """Write the original and the playback file to `directory`, or reuse those of a preceding dry run."""
    metadata_path, sha256 = directory.with_suffix(".json"), hash_file(source)
    if metadata_path.exists() and directory.exists():
        staged = StagedAudio(**json.loads(metadata_path.read_text()))
        if staged.sha256 == sha256:
            return staged
    samples = waveform.decode(source)
    # A killed attempt's partial files must not be moved to the media directory.
    metadata_path.unlink(missing_ok=True)
    shutil.rmtree(directory, ignore_errors=True)
    copy_file_atomically(source, directory / "original")
    waveform.write_playback(samples, directory / "playback.flac")
    staged = StagedAudio(
        sha256=sha256,
        seconds=len(samples) / waveform.SAMPLE_RATE,
        peaks=waveform.compute_peaks(samples).hex(),
        contour=matching.compute_loudness_contour(samples).hex(),
        pauses=silence.find_quiet_spans(samples).round(2).tolist(),
        faults=quality.detect_faults(samples),
    )
    write_file_atomically(metadata_path, json.dumps(asdict(staged)).encode())
    return staged
