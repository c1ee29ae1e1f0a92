"""Explanations of a test split by `compact`, against the unmerged model: one at a time, and in a batch."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.interviews import write_interviews
from benchmarks.isolation import measure_in_subprocess
from benchmarks.reference_model import ReferenceModel
from benchmarks.results import build_result
from modeling.labels import CLASSES
from modeling.neural import generation
from modeling.neural.prediction import Predictor, load
from modeling.neural.training import train
from modeling.records import Sample
from modeling.settings import Settings

TEST_COUNT, TOKEN_COUNT = 16, 170
# A high learning rate, so that the adapter changes the outputs after two steps.
SETTINGS = Settings(epochs=1, batch_size=2, learning_rate=1e-3)
# bf16 resolves a logit near 20 to 1/8, so near ties can resolve differently and the texts diverge.
PROBABILITY_TOLERANCE, LOGIT_TOLERANCE, MIN_TOKEN_AGREEMENT = 0.1, 1.0, 0.95

# Each sample's class probabilities and tokens.
Generations = list[tuple[list[float], list[int]]]


def generate_fixed_length(predictor: Predictor, samples: list[Sample], count: int) -> Generations:
    """Generate exactly `count` tokens per sample, with the stop token and loop detection disabled."""
    backbone, append_token = predictor.model.backbone, generation.Completion.append_token
    with (
        patch.object(
            generation.Completion,
            "append_token",
            lambda completion, token, _stop: append_token(completion, token, -1),
        ),
        patch.object(generation, "LOOP_REPEAT_COUNT", 0),
        patch.object(backbone, "detokenize", json.dumps),
    ):
        generations = {result.id: result for result in predictor.predict(samples, max_new_tokens=count)}
    ordered = [generations[sample.id] for sample in samples]
    assert all(result.cut for result in ordered)
    return [
        ([result.probabilities[label] for label in CLASSES], json.loads(result.explanation))
        for result in ordered
    ]


def compute_agreement(
    model: ReferenceModel, samples: list[Sample], generations: Generations, expected: Generations
) -> dict[str, float]:
    """Compare `generations` with the reference model's probabilities and teacher-forced logits."""
    pairs = zip(samples, generations, strict=True)
    logit_gaps = torch.cat([model.compute_logit_gaps(sample, tokens) for sample, (_, tokens) in pairs])
    gaps = np.subtract(*([probabilities for probabilities, _ in side] for side in (generations, expected)))
    return {
        "probability_gap": float(np.abs(gaps).max()),
        "same_tokens": (logit_gaps == 0).float().mean().item(),
        "largest_logit_gap": logit_gaps.max().item(),
    }


def generate_cogreview(samples: list[Sample], directory: Path) -> Generations:
    return generate_fixed_length(load(directory), samples, TOKEN_COUNT)


def generate_reference(samples: list[Sample], directory: Path, batch_size: int) -> Generations:
    model = ReferenceModel(SETTINGS, run=directory)
    batches = (samples[start : start + batch_size] for start in range(0, len(samples), batch_size))
    return [result for batch in batches for result in model.generate_batch(batch, TOKEN_COUNT)]


def run_benchmark(data: Path) -> dict:
    """Time generation from audio files, including model loading and excluding training."""
    with TemporaryDirectory() as temporary:
        directory = Path(temporary)
        samples = write_interviews(data, directory, TEST_COUNT + 5)
        test = samples[:TEST_COUNT]
        train(samples[TEST_COUNT:-1], samples[-1:], SETTINGS, directory)
        cogreview = measure_in_subprocess(generate_cogreview, test, directory)
        single, batched = (
            measure_in_subprocess(generate_reference, test, directory, batch_size)
            for batch_size in (1, TEST_COUNT)
        )
        agreement = compute_agreement(
            ReferenceModel(SETTINGS, run=directory), test, cogreview.result, single.result
        )
    assert agreement["probability_gap"] < PROBABILITY_TOLERANCE, agreement
    assert (
        agreement["largest_logit_gap"] <= LOGIT_TOLERANCE and agreement["same_tokens"] >= MIN_TOKEN_AGREEMENT
    ), agreement
    return build_result("generate", cogreview.seconds, single.seconds, "s") | {
        "beside": {"plain batching": batched.seconds},
        "memory_mib": {
            "ours": cogreview.peak_mib,
            "baseline": single.peak_mib,
            "plain batching": batched.peak_mib,
        },
        "agreement": agreement,
    }
