"""Generators of small corpora and their files."""

import csv
import io
import wave
import zlib

import numpy as np

TEACHER = "找词困难明显，多次长时间停顿。结论：符合{label}。"
MODEL = "语句较短，内容重复。考虑{label}。"


def write_wav(path, seconds=0.5):
    """Write a tone whose pitch depends on the file name, so that recordings differ."""
    pitch = 100 + zlib.crc32(path.name.encode()) % 100_000 / 100
    samples = np.sin(2 * np.pi * pitch * np.arange(int(16_000 * seconds)) / 16_000) * 12_000
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())
    return path


def write_manifest(directory, rows, name="manifest.csv", encoding="utf-8", audio=True, **dialect):
    """Write `rows` as a CSV and, if `audio` is true, the audio files that they name."""
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / name).open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    for row in rows:
        if audio and row.get("audio") and not (directory / row["audio"]).exists():
            write_wav(directory / row["audio"])
    return directory / name


def build_corpus_rows(people=6, tasks=("AFT", "PR"), split="test", first=0):
    """Return manifest rows in which the teacher is always correct and the model always predicts HC."""
    return [
        {
            "participant_id": f"SECRET{person:03}",
            "audio": f"{label}/secretfile-{person}-{task}.wav",
            "task": task,
            "label": label,
            "mmse": "23.75",
            "split": split,
            "transcript": f"嗯，这是第{person}段话",
            "explanation:teacher": TEACHER.format(label=label),
            "prediction:teacher": label,
            "explanation:model": MODEL.format(label="HC"),
            "prediction:model": "HC",
        }
        for person in range(first, first + people)
        for label in [("HC", "MCI", "AD")[person % 3]]
        for task in tasks
    ]


def read_csv(data):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))
