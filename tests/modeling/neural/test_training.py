import json
import os
import random
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from modeling.errors import InsufficientMemoryError, InvalidInputError, InvalidStateError
from modeling.labels import BINARY, CLASSES
from modeling.neural import training
from modeling.neural.backbones import load_backbone
from modeling.neural.checkpoints import CHECKPOINT_FILE_NAME
from modeling.neural.dual_head import DualHead
from modeling.neural.prediction import load
from modeling.neural.training import select_best_epoch, train
from modeling.records import Epoch, compute_fingerprint
from modeling.runs import METADATA_FILE_NAME, WEIGHTS_FILE_NAME, read_run
from tests.modeling.neural.reference_model import CPU, ReferenceModel
from tests.tiny_models import write_tone, write_tone_samples

pytestmark = pytest.mark.slow

KILLED_AT_STEP_5 = """
import os, signal
from pathlib import Path, PosixPath
from modeling.neural import training
from modeling.records import Sample
from modeling.settings import Settings

def kill_process(progress):
    if progress.stage == "training" and progress.step == 5:
        os.kill(os.getpid(), signal.SIGKILL)

training.CHECKPOINT_INTERVAL_SECONDS = 0
training.train(*%r, %r, %r, kill_process)
"""


class CancelledError(Exception):
    pass


def cancel_at_step(step):
    def on_progress(progress):
        if progress.stage == "training" and progress.step == step:
            raise CancelledError

    return on_progress


@pytest.fixture(scope="module")
def completed_run(tiny_settings, tone_splits, tmp_path_factory):
    directory, reports = tmp_path_factory.mktemp("run"), []
    return directory, train(*tone_splits, tiny_settings, directory, reports.append), reports


def compute_accuracy(directory, samples):
    labels = {p.id: p.label for p in load(directory).predict(samples, explain=False)}
    return sum(labels[sample.id] == sample.label for sample in samples) / len(samples)


def test_both_heads_learn(completed_run, tmp_path):
    directory, run, _ = completed_run
    assert run.history[-1].dev_generation_loss < run.history[0].dev_generation_loss - 0.2
    assert compute_accuracy(directory, write_tone_samples(tmp_path, "test", 9)) == 1


def test_weights_match_reference_loop(tiny_settings, tone_splits, tmp_path):
    settings = replace(tiny_settings, epochs=1, dropout=0, weight_decay=0.5, learning_rate=1e-3)
    train(*tone_splits, settings, tmp_path)

    torch.manual_seed(settings.seed)
    start = DualHead(load_backbone(settings, CPU, torch.float32), settings, CLASSES).get_trainable_weights()
    reference = ReferenceModel(settings, start)
    weights = reference.get_trainable_weights()
    groups = [
        {"params": [w], "lr": 5e-3 if name.startswith("projector") else 1e-3} for name, w in weights.items()
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.5)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 3)
    order = random.Random("42 order 0").sample(tone_splits[0], 10)
    for first in (0, 4, 8):
        torch.stack([reference.compute_loss(sample) for sample in order[first : first + 4]]).mean().backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    assert_close(load_file(tmp_path / WEIGHTS_FILE_NAME), weights, atol=1e-4, rtol=0)


def test_run_files_hold_no_patient_data(completed_run, tiny_settings, tone_splits):
    directory, run, _ = completed_run
    assert {path.name for path in directory.iterdir()} == {METADATA_FILE_NAME, WEIGHTS_FILE_NAME}
    assert {name.split(".")[0] for name in load_file(directory / WEIGHTS_FILE_NAME)} == {
        "adapter",
        "head",
        "projector",
    }
    assert read_run(directory) == run
    assert (run.settings, run.fingerprint) == (
        tiny_settings,
        compute_fingerprint([*tone_splits[0], *tone_splits[1]]),
    )
    assert run.versions["torch"].split("+")[0] == torch.__version__.split("+")[0]
    metadata = json.loads((directory / METADATA_FILE_NAME).read_text())
    del metadata["settings"]["models"]
    assert not any(word in json.dumps(metadata) for word in ("train-0", "Conclusion", "/"))


def test_progress_reports(completed_run):
    _, run, reports = completed_run
    assert list(dict.fromkeys(r.stage for r in reports)) == ["features", "loading", "training", "evaluating"]
    steps = [report for report in reports if report.stage == "training"]
    assert [(report.step, report.total) for report in steps] == [(step, 9) for step in range(10)]
    assert [len(report.history) for report in steps] == [0, 0, 0, 1, 1, 1, 2, 2, 2, 3]
    losses = [report.loss for report in steps[1:4]]
    assert run.history[0].train_loss == pytest.approx((4 * losses[0] + 4 * losses[1] + 2 * losses[2]) / 10)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_resume_after_sigkill(completed_run, tiny_settings, tone_splits, tmp_path):
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_AT_STEP_5 % (tone_splits, tiny_settings, str(tmp_path))]
    )
    assert killed.returncode == -signal.SIGKILL
    (tmp_path / "half-written.partial").touch()
    reports = []
    assert train(*tone_splits, tiny_settings, tmp_path, reports.append) == completed_run[1]
    assert next(report.step for report in reports if report.stage == "training") == 5
    assert (tmp_path / WEIGHTS_FILE_NAME).read_bytes() == (completed_run[0] / WEIGHTS_FILE_NAME).read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {METADATA_FILE_NAME, WEIGHTS_FILE_NAME}


@pytest.mark.parametrize("step", [1, 4, 9])
def test_resume_after_cancellation(completed_run, tiny_settings, tone_splits, tmp_path, step):
    with pytest.raises(CancelledError):
        train(*tone_splits, tiny_settings, tmp_path, cancel_at_step(step))
    assert train(tone_splits[0][::-1], tone_splits[1], tiny_settings, tmp_path) == completed_run[1]
    assert (tmp_path / WEIGHTS_FILE_NAME).read_bytes() == (completed_run[0] / WEIGHTS_FILE_NAME).read_bytes()


def test_resume_in_bf16(tiny_settings, tone_splits, tmp_path, monkeypatch):
    monkeypatch.setenv("COGREVIEW_PRECISION", "bfloat16")
    uninterrupted, resumed = tmp_path / "uninterrupted", tmp_path / "resumed"
    with pytest.raises(CancelledError):
        train(*tone_splits, tiny_settings, resumed, cancel_at_step(4))
    assert train(*tone_splits, tiny_settings, resumed) == train(*tone_splits, tiny_settings, uninterrupted)
    assert (resumed / WEIGHTS_FILE_NAME).read_bytes() == (uninterrupted / WEIGHTS_FILE_NAME).read_bytes()


def test_seed_changes_history(completed_run, tiny_settings, tone_splits, tmp_path):
    assert train(*tone_splits, replace(tiny_settings, seed=1), tmp_path).history != completed_run[1].history


def test_resume_with_changed_inputs(tiny_settings, tone_splits, tmp_path):
    with pytest.raises(CancelledError):
        train(*tone_splits, tiny_settings, tmp_path, cancel_at_step(3))
    for changed in (
        (tone_splits[0][1:], tone_splits[1], tiny_settings),
        (*tone_splits, replace(tiny_settings, epochs=4)),
    ):
        with pytest.raises(InvalidStateError, match="have changed"):
            train(*changed, tmp_path)
    (tmp_path / CHECKPOINT_FILE_NAME).write_bytes(b"damaged")
    with pytest.raises(InvalidStateError, match="damaged"):
        train(*tone_splits, tiny_settings, tmp_path)


def test_finished_run_is_not_overwritten(completed_run, tiny_settings, tone_splits):
    directory, run, _ = completed_run
    assert train(*tone_splits, tiny_settings, directory, cancel_at_step(0)) == run
    with pytest.raises(InvalidStateError, match="another run"):
        train(*tone_splits, replace(tiny_settings, seed=1), directory)


@pytest.mark.parametrize(
    ("metrics", "best"),
    [
        ([(0.5, 1.0), (0.8, 3.0), (0.7, 0.5)], 2),
        ([(0.8, 2.0), (0.5, 0.1), (0.8, 1.0), (0.8, 1.5)], 3),
        ([(None, 2.0), (None, 1.0), (None, 1.0)], 2),
    ],
)
def test_select_best_epoch(metrics, best):
    history = [Epoch(n, 0, loss, accuracy, None, None) for n, (accuracy, loss) in enumerate(metrics, 1)]
    assert select_best_epoch(history).number == best


def test_best_weights_survive_resume(tiny_settings, tone_splits, tmp_path):
    # With the dev labels rotated, more training worsens the dev metrics.
    dev = [replace(s, label=CLASSES[CLASSES.index(s.label) - 1]) for s in tone_splits[1]]
    settings = replace(tiny_settings, objective="classification", epochs=5)
    with pytest.raises(CancelledError):
        train(tone_splits[0], dev, settings, tmp_path, cancel_at_step(12))
    run = train(tone_splits[0], dev, settings, tmp_path)
    assert run.best_epoch < 4
    probabilities = {p.id: p.probabilities for p in load(tmp_path).predict(dev)}
    loss = -torch.tensor([probabilities[s.id][s.label] for s in dev]).log().mean().item()
    assert loss == pytest.approx(run.history[run.best_epoch - 1].dev_loss, abs=1e-3)
    assert loss < run.history[-1].dev_loss - 0.1


def test_binary_and_joint_classes(tiny_settings, tone_splits, tmp_path):
    binary = [
        write_tone_samples(tmp_path, name, 4, classes=BINARY) for name in ("binary-train", "binary-dev")
    ]
    assert train(*binary, tiny_settings, tmp_path / "alone").classes == BINARY
    assert len(load_file(tmp_path / "alone" / WEIGHTS_FILE_NAME)["head.bias"]) == 2

    assert (
        train(
            tone_splits[0] + binary[0], tone_splits[1] + binary[1], tiny_settings, tmp_path / "joint"
        ).classes
        == CLASSES
    )
    mci_sample = tone_splits[1][1]
    samples = [mci_sample, replace(mci_sample, id="binary", classes=BINARY)]
    three, two = load(tmp_path / "joint").predict(samples, explain=False)
    assert three.label == "MCI"
    assert tuple(two.probabilities) == BINARY
    assert sum(two.probabilities.values()) == pytest.approx(1)


def test_learns_cue_after_30_seconds(tiny_settings, tmp_path):
    data = [
        write_tone_samples(tmp_path, name, 10, classes=BINARY, delay=31) for name in ("train", "dev", "test")
    ]
    train(*data[:2], replace(tiny_settings, objective="classification", epochs=10), tmp_path / "run")
    assert compute_accuracy(tmp_path / "run", data[2]) == 1


def test_overlong_examples(tiny_settings, tone_splits, tmp_path):
    long_audio = replace(
        tone_splits[0][1], audio=write_tone(tmp_path / "long.wav", 300, seconds=830), cache=None
    )
    long_target = replace(tone_splits[1][0], target="长" * 1400)
    with pytest.raises(InvalidInputError, match=r"4096 positions.*train-1, dev-0"):
        train(
            [tone_splits[0][0], long_audio, *tone_splits[0][2:]],
            [long_target],
            tiny_settings,
            tmp_path,
            cancel_at_step(0),
        )


def test_invalid_samples(tiny_settings, tone_splits, tmp_path):
    with pytest.raises(InvalidInputError, match=r"without a target.*dev-0"):
        train(tone_splits[0], [replace(tone_splits[1][0], target=None)], tiny_settings, tmp_path)
    (tmp_path / "text.wav").write_text("not audio")
    with pytest.raises(InvalidInputError, match="Recording dev-0"):
        train(
            tone_splits[0], [replace(tone_splits[1][0], audio=tmp_path / "text.wav")], tiny_settings, tmp_path
        )


def test_divergence(tiny_settings, tone_splits, tmp_path):
    with pytest.raises(InvalidInputError, match="lower learning rate"):
        train(*tone_splits, replace(tiny_settings, learning_rate=1e30), tmp_path)
    assert not (tmp_path / WEIGHTS_FILE_NAME).exists()


def test_out_of_memory(tiny_settings, tone_splits, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_train_step", lambda *arguments: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(InsufficientMemoryError, match=r"ran out of memory.*smaller backbone"):
        train(*tone_splits, tiny_settings, tmp_path)
