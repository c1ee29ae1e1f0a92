"""Train and generate with a 7B backbone of random weights, beside plain transformers and peft.

    python -m benchmarks.gpu [kimi-audio | salmonn | qwen2.5-omni]

Needs a GPU of 40 GB for the plain path, and 25 GB of temporary disk. Prints one JSON object per line.
"""

import argparse
import gc
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.generate import Generations, compute_agreement, generate_fixed_length
from benchmarks.interviews import write_wave
from benchmarks.random_models import WRITERS
from benchmarks.reference_model import ReferenceModel
from modeling.audio.waveform import SAMPLE_RATE
from modeling.labels import CLASSES
from modeling.neural.prediction import load
from modeling.neural.training import LIBRARIES, train
from modeling.records import Progress, Sample
from modeling.settings import Settings

GIB = 2**30
TOKEN_COUNT = 400
REFERENCE_BATCH_SIZE = 32
Row = dict[str, object]


def write_samples(directory: Path, count: int, seconds: int) -> list[Sample]:
    samples = []
    for index in range(count):
        rng, path = np.rng.default_rng(index), directory / f"{index}.wav"
        write_wave(path, rng.normal(0, 0.1, seconds * SAMPLE_RATE))
        target = "".join(map(chr, rng.integers(0x4E00, 0x9FA6, TOKEN_COUNT)))  # One token per character.
        name, label = path.stem, CLASSES[index % 3]
        samples.append(Sample(id=name, participant=name, audio=path, task="CTD", label=label, target=target))
    return samples


@contextmanager
def measure_memory(name: str, card_gib: int | None = None) -> Iterator[Row]:
    """Yield a row and print it with the peak memory. A placeholder tensor limits the GPU to `card_gib`."""
    gc.collect()
    torch.cuda.empty_cache()
    # A card loses about 1 GiB to its driver and the CUDA context.
    excess = max(0, torch.cuda.mem_get_info()[0] - (card_gib - 1) * GIB) if card_gib else 0
    placeholder = torch.empty(excess, dtype=torch.uint8, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    row: Row = {"name": name, "card_gib": card_gib}
    yield row
    row["peak_gib"] = (torch.cuda.max_memory_allocated() - len(placeholder)) / GIB
    print(json.dumps({key: round(v, 4) if isinstance(v, float) else v for key, v in row.items()}), flush=True)


@contextmanager
def measure_time(row: Row, key: str, count: int = 1) -> Iterator[None]:
    start = time.perf_counter()
    yield
    torch.cuda.synchronize()
    row[key] = (time.perf_counter() - start) / count


def time_training(samples: list[Sample], settings: Settings, run: Path) -> Row:
    """Return seconds per sample, excluding each stage's first step as warm-up."""
    times: dict[tuple[str, int], float] = {}

    def record_progress(progress: Progress) -> None:
        times[progress.stage, progress.step] = time.perf_counter()

    train(samples[:24], samples[24:27], settings, run, record_progress)
    return {
        "features_once": (times["features", 27] - times["features", 1]) / 26,
        "each_epoch": (times["training", 5] - times["training", 1]) / (4 * settings.batch_size),
    }


def time_generation(samples: list[Sample], run: Path) -> tuple[Row, Generations]:
    """Return seconds per sample from audio file to explanation, and the first sample's generation."""
    row: Row = {}
    with measure_time(row, "load"):
        predictor = load(run)
    generate_fixed_length(predictor, samples[:1], 8)
    for key, batch in (("single", samples[:1]), ("batched", samples)):
        with measure_time(row, key, len(batch)):
            generations = generate_fixed_length(predictor, batch, TOKEN_COUNT)
    return row, generations[:1]


def time_reference_training(samples: list[Sample], settings: Settings, *, checkpointing: bool) -> Row:
    row: Row = {}
    reference = ReferenceModel(settings, checkpointing=checkpointing)
    reference.train_step(samples[:4])
    with measure_time(row, "each_epoch", 8):
        reference.train_step(samples[4:8])
        reference.train_step(samples[8:12])
    return row


def time_reference_generation(
    samples: list[Sample], settings: Settings, run: Path, generations: Generations
) -> Row:
    row: Row = {}
    reference = ReferenceModel(settings, run=run)
    reference.generate_batch(samples[:1], 8)
    with measure_time(row, "single"):
        expected = reference.generate_batch(samples[:1], TOKEN_COUNT)
    row["single_peak_gib"] = torch.cuda.max_memory_allocated() / GIB
    with measure_time(row, "batched", REFERENCE_BATCH_SIZE):
        reference.generate_batch(samples[:REFERENCE_BATCH_SIZE], TOKEN_COUNT)
    return row | compute_agreement(reference, samples[:1], generations, expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backbone", nargs="?", default="kimi-audio", choices=WRITERS)
    parser.add_argument("--seconds", type=int, default=60, help="length of each recording")
    parser.add_argument("--card-gib", type=int, default=24, help="GPU memory limit for CogReview")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("This benchmark needs a GPU.")
    print(
        json.dumps(
            {
                "card": torch.cuda.get_device_name(),
                **{name: version(name) for name in LIBRARIES},
                **vars(options),
            }
        )
    )

    with TemporaryDirectory() as temporary:
        directory = Path(temporary)
        models = WRITERS[options.backbone](directory / "models", full_size=True)
        settings, run = Settings(backbone=options.backbone, models=models, epochs=1), directory / "run"
        samples = write_samples(directory, 64, options.seconds)
        with measure_memory("train", options.card_gib) as row:
            row |= time_training([replace(s, cache=directory / "cache") for s in samples], settings, run)
        with measure_memory("generate", options.card_gib) as row:
            timings, generations = time_generation(samples, run)
            row |= timings
        for checkpointing in (True, False):
            with measure_memory("plain train" + ", checkpointing" * checkpointing) as row:
                row |= time_reference_training(samples, settings, checkpointing=checkpointing)
        with measure_memory("plain generate") as row:
            row |= time_reference_generation(samples, settings, run, generations)


if __name__ == "__main__":
    main()
