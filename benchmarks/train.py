"""Five seeds of a multi-task run of `compact`, against a plain transformers and peft loop."""

import gc
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import ArrayLike
from torch.optim.lr_scheduler import CosineAnnealingLR

from benchmarks.interviews import write_interviews
from benchmarks.isolation import measure_in_subprocess
from benchmarks.reference_model import ReferenceModel
from benchmarks.results import build_result
from modeling.neural.training import select_best_epoch, train
from modeling.records import Sample
from modeling.runs import Run
from modeling.settings import Settings

EPOCHS = 3
RUN_SETTINGS = [Settings(seed=seed, epochs=EPOCHS) for seed in (0, 1, 2, 3, 42)]
# One batch, so that each step of both implementations uses the same recordings.
TRAIN_COUNT, DEV_COUNT = Settings().batch_size, 1
# Rounding and dropout masks differ between the implementations, and AdamW's first steps amplify that.
SAME_WEIGHTS_TOLERANCE, MEAN_OF_SEEDS_TOLERANCE = 0.05, 0.1


def train_cogreview(samples: list[Sample], directory: Path) -> list[Run]:
    samples = [replace(sample, cache=directory / "features") for sample in samples]
    return [
        train(samples[:TRAIN_COUNT], samples[TRAIN_COUNT:], settings, directory / str(settings.seed))
        for settings in RUN_SETTINGS
    ]


def train_reference(samples: list[Sample]) -> tuple[list[float], float]:
    """Return each epoch's training loss, and the total seconds spent encoding audio."""
    losses, encoding_seconds = [], 0.0
    for settings in RUN_SETTINGS:
        model = ReferenceModel(settings)
        schedule = CosineAnnealingLR(model.optimizer, EPOCHS)
        for _ in range(EPOCHS):
            losses.append(model.train_step(samples[:TRAIN_COUNT]))
            model.evaluate_loss(samples[TRAIN_COUNT:])
            schedule.step()
        encoding_seconds += model.encoding_seconds
        del model, schedule
        gc.collect()
    return losses, encoding_seconds


def compute_relative_gap(losses: ArrayLike, expected: ArrayLike) -> float:
    return float(np.abs(np.divide(losses, expected) - 1).max())


def run_benchmark(data: Path) -> dict:
    """Time both implementations from audio files and an empty cache, including model loading per seed."""
    with TemporaryDirectory() as temporary:
        samples = write_interviews(data, directory := Path(temporary), TRAIN_COUNT + DEV_COUNT)
        cogreview, reference = (
            measure_in_subprocess(train_cogreview, samples, directory),
            measure_in_subprocess(train_reference, samples),
        )
        reloaded_losses = [
            ReferenceModel(settings, run=directory / str(settings.seed)).evaluate_loss(samples[TRAIN_COUNT:])
            for settings in RUN_SETTINGS
        ]
    runs, (losses, encoding_seconds) = cogreview.result, reference.result
    cogreview_losses = np.array([[epoch.train_loss for epoch in result.history] for result in runs])
    reference_losses = np.reshape(losses, cogreview_losses.shape)
    gaps = {
        "first_step": compute_relative_gap(cogreview_losses[:, 0], reference_losses[:, 0]),
        "saved_weights": compute_relative_gap(
            [select_best_epoch(result.history).dev_loss for result in runs], reloaded_losses
        ),
        "mean_of_seeds": compute_relative_gap(cogreview_losses.mean(0), reference_losses.mean(0)),
    }
    assert max(gaps["first_step"], gaps["saved_weights"]) < SAME_WEIGHTS_TOLERANCE, gaps
    assert gaps["mean_of_seeds"] < MEAN_OF_SEEDS_TOLERANCE, gaps
    repeated_encoding_seconds = encoding_seconds * (1 - 1 / (len(RUN_SETTINGS) * EPOCHS))
    return build_result("train", cogreview.seconds, reference.seconds, "s") | {
        "beside": {"plain, less its repeated encoding": reference.seconds - repeated_encoding_seconds},
        "memory_mib": {"ours": cogreview.peak_mib, "baseline": reference.peak_mib},
        "loss_gaps": gaps,
    }
