"""Recordings and targets of the paper's size, joined from speechocean762. The labels mean nothing here."""

import csv
import wave
from itertools import cycle, groupby
from pathlib import Path

import numpy as np

from modeling.audio.waveform import SAMPLE_RATE, decode
from modeling.labels import CLASSES
from modeling.records import Sample

# Shortest and longest, in seconds and in quoted sentences.
SECONDS = (45, 75)
QUOTES = (8, 12)


def write_wave(path: Path, samples: np.ndarray) -> Path:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return path


def write_interviews(data: Path, directory: Path, count: int) -> list[Sample]:
    """Write one sample per speaker, with a minute of speech and a 170-token target on average."""
    corpus, rng, samples = data / "speechocean762", np.random.default_rng(0), []
    with (corpus / "manifest.csv").open(encoding="utf-8", newline="") as file:
        speakers = [
            list(rows) for _, rows in groupby(csv.DictReader(file), lambda row: row["participant_id"])
        ]
    for rows, label in zip(speakers[:count], cycle(CLASSES)):
        name = rows[0]["participant_id"]
        waveform = np.concatenate([decode(corpus / row["audio"]) for row in rows])
        waveform = np.resize(waveform, int(rng.uniform(*SECONDS) * SAMPLE_RATE))
        quoted = rows[: rng.integers(*QUOTES, endpoint=True)]
        evidence = " ".join(
            f'The speaker says "{row["transcript"].lower()}" and then pauses.' for row in quoted
        )
        samples.append(
            Sample(
                id=name,
                participant=name,
                audio=write_wave(directory / f"{name}.wav", waveform),
                task="CTD",
                language="en",
                label=label,
                target=f"{evidence} Conclusion: {label}.",
            )
        )
    return samples
