"""The training loop of the dual-head model."""

import gc
import json
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import torch

from modeling.checks import check_data, format_name_list, get_head_classes
from modeling.errors import InvalidInputError, InvalidStateError
from modeling.messages import _
from modeling.metrics.classification import compute_accuracy
from modeling.neural.backbones import load_backbone
from modeling.neural.batching import iter_packed_batches
from modeling.neural.checkpoints import CheckpointStore, remove_checkpoint
from modeling.neural.devices import enable_determinism, select_device, translate_memory_errors
from modeling.neural.dual_head import DualHead, Example
from modeling.neural.features import BackboneFeatureCache, FeatureLoader, InvalidRecordingError
from modeling.neural.storage import write_tensors
from modeling.records import Epoch, Progress, Sample, add_sample_context, compute_fingerprint
from modeling.runs import METADATA_FILE_NAME, WEIGHTS_FILE_NAME, Run, read_run
from modeling.settings import Settings
from modeling.storage import write_file_atomically

ProgressCallback = Callable[[Progress], object]

MAX_GRADIENT_NORM = 1.0
CHECKPOINT_INTERVAL_SECONDS = 60
# Positions per forward pass. This many saturate the device, so more would only use memory.
MICRO_BATCH_POSITIONS = {"cpu": 512, "cuda": 6144}
LIBRARIES = ("torch", "transformers", "peft", "av")
SCHEDULES: dict[str, Callable[[float], float]] = {
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "linear": lambda progress: 1 - progress,
    "constant": lambda progress: 1,
}


@translate_memory_errors()
def train(
    train: Sequence[Sample],
    dev: Sequence[Sample],
    settings: Settings,
    output_directory: str | Path,
    on_progress: ProgressCallback = lambda progress: None,
) -> Run:
    """Train and save a run, resuming from a checkpoint if one exists. Raise in `on_progress` to cancel."""
    if problems := check_data(train, dev, settings):
        raise InvalidInputError(" ".join(problems))
    output_directory = Path(output_directory)
    samples = [*sorted(train, key=lambda s: s.id), *sorted(dev, key=lambda s: s.id)]
    fingerprints = (
        compute_fingerprint(samples, include_audio=settings.accepts_audio),
        compute_fingerprint(dev, include_audio=settings.accepts_audio),
    )

    if (output_directory / METADATA_FILE_NAME).exists():
        run = read_run(output_directory)
        if (run.settings, run.fingerprint, run.dev_fingerprint) != (settings, *fingerprints):
            raise InvalidStateError(
                _("“%(directory)s” already contains another run, with different settings or data.")
                % {"directory": output_directory}
            )
        remove_checkpoint(output_directory)
        return run

    device, dtype = select_device()
    feature_loaders = _prepare_features(samples, BackboneFeatureCache(settings, device, dtype), on_progress)
    gc.collect()  # Reference cycles would keep the encoder in GPU memory.
    on_progress(Progress("loading"))
    with enable_determinism(device):
        torch.manual_seed(settings.seed)
        model = DualHead(load_backbone(settings, device, dtype), settings, get_head_classes(samples))
        examples = [
            model.create_example(sample, load_features, with_target=settings.generates)
            for sample, load_features in zip(samples, feature_loaders, strict=True)
        ]
        _validate_lengths(examples, model.backbone.max_positions)
        if device.type == "cuda":
            model.decoder.activation_checkpointing_enable({"use_reentrant": False})
        run_key = json.dumps([asdict(settings), *fingerprints])
        checkpoint = CheckpointStore(output_directory, run_key, model, _create_optimizer(model, settings))
        history = _run_epochs(
            model, examples[: len(train)], examples[len(train) :], settings, checkpoint, on_progress
        )

    run = Run(
        settings,
        model.classes,
        *fingerprints,
        history=history,
        best_epoch=select_best_epoch(history).number,
        longest_target=max(len(example.target_tokens) for example in examples),
        versions={name: version(name) for name in LIBRARIES},
    )
    write_tensors(output_directory / WEIGHTS_FILE_NAME, model.get_trainable_weights())
    # Written last, because this file marks the run as finished.
    write_file_atomically(output_directory / METADATA_FILE_NAME, run.to_json().encode())
    remove_checkpoint(output_directory)
    return run


def select_best_epoch(history: Sequence[Epoch]) -> Epoch:
    """Return the epoch with the highest dev accuracy. Ties go to the lowest dev loss, then the earliest."""
    return min(history, key=lambda epoch: (-(epoch.dev_accuracy or 0), epoch.dev_loss))


def _run_epochs(
    model: DualHead,
    train: list[Example],
    dev: list[Example],
    settings: Settings,
    checkpoint: CheckpointStore,
    on_progress: ProgressCallback,
) -> tuple[Epoch, ...]:
    """Run the remaining steps, load the best epoch's weights into `model`, and return the history."""
    optimizer = checkpoint.optimizer
    state = checkpoint.restore_state()
    saved_at = time.monotonic()
    steps_per_epoch = math.ceil(len(train) / settings.batch_size)
    total_steps = settings.epochs * steps_per_epoch
    on_progress(Progress("training", state.step, total_steps, None, state.history))

    while state.step < total_steps:
        # Order, dropout and learning rate depend only on the seed and the step, so resuming is exact.
        epoch, batch_index = divmod(state.step, steps_per_epoch)
        order = random.Random(f"{settings.seed} order {epoch}").sample(train, len(train))
        batch = order[batch_index * settings.batch_size : (batch_index + 1) * settings.batch_size]
        torch.manual_seed(random.Random(f"{settings.seed} dropout {state.step}").getrandbits(63))
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"] * SCHEDULES[settings.schedule](state.step / total_steps)

        loss = _train_step(model, optimizer, batch)
        state.step += 1
        state.epoch_loss += loss * len(batch)

        if ends_epoch := state.step % steps_per_epoch == 0:
            on_progress(Progress("evaluating", state.step, total_steps, loss, state.history))
            state.history += (
                _evaluate_epoch(model, dev, settings, epoch + 1, state.epoch_loss / len(train)),
            )
            state.epoch_loss = 0.0
            if select_best_epoch(state.history) is state.history[-1]:
                state.best_weights = {
                    name: p.detach().clone() for name, p in model.get_trainable_weights().items()
                }
        if ends_epoch or time.monotonic() - saved_at >= CHECKPOINT_INTERVAL_SECONDS:
            checkpoint.save_state(state)
            saved_at = time.monotonic()
        on_progress(Progress("training", state.step, total_steps, loss, state.history))

    model.set_trainable_weights(state.best_weights)
    return state.history


def _train_step(model: DualHead, optimizer: torch.optim.Optimizer, batch: list[Example]) -> float:
    """Accumulate gradients over `batch`, update the weights, and return the mean loss."""
    model.decoder.train()
    total_loss = 0.0
    for micro_batch in _iter_micro_batches(model, batch):
        loss = model(micro_batch).loss.sum() / len(batch)
        loss.backward()
        total_loss += loss.item()
    if not torch.nn.utils.clip_grad_norm_(
        model.get_trainable_weights().values(), MAX_GRADIENT_NORM
    ).isfinite():
        raise InvalidInputError(_("Training diverged. Start a new run with a lower learning rate."))
    optimizer.step()
    optimizer.zero_grad()
    return total_loss


@torch.no_grad()
def _evaluate_epoch(
    model: DualHead, dev: list[Example], settings: Settings, number: int, train_loss: float
) -> Epoch:
    model.eval()
    classification_loss = generation_loss = 0.0
    true_labels: list[str] = []
    predicted_labels: list[str] = []
    for micro_batch in _iter_micro_batches(model, dev):
        outputs = model(micro_batch)
        classification_loss += outputs.classification_loss.sum().item() / len(dev)
        generation_loss += outputs.generation_loss.sum().item() / len(dev)
        if outputs.class_logits is not None:
            true_labels += [example.sample.label or "" for example in micro_batch]
            predicted_labels += [model.classes[index] for index in outputs.class_logits.argmax(1).tolist()]
    if not math.isfinite(classification_loss + generation_loss):
        raise InvalidInputError(_("Training diverged. Start a new run with a lower learning rate."))
    return Epoch(
        number=number,
        train_loss=train_loss,
        dev_loss=classification_loss + generation_loss,
        dev_accuracy=compute_accuracy(true_labels, predicted_labels),
        dev_classification_loss=classification_loss if settings.classifies else None,
        dev_generation_loss=generation_loss if settings.generates else None,
    )


def _iter_micro_batches(model: DualHead, examples: list[Example]) -> Iterator[list[Example]]:
    return iter_packed_batches(
        examples, lambda example: example.length, MICRO_BATCH_POSITIONS[model.device.type]
    )


def _prepare_features(
    samples: Sequence[Sample], feature_cache: BackboneFeatureCache, on_progress: ProgressCallback
) -> list[FeatureLoader]:
    """Encode all samples up front, so that the encoder is freed before the language model is loaded."""
    feature_loaders: list[FeatureLoader] = []
    on_progress(Progress("features", 0, len(samples)))
    for sample in samples:
        try:
            feature_loaders.append(feature_cache.prepare_features(sample))
        except InvalidRecordingError as error:
            raise add_sample_context(sample, error) from error
        on_progress(Progress("features", len(feature_loaders), len(samples)))
    return feature_loaders


def _validate_lengths(examples: Sequence[Example], max_positions: int) -> None:
    if ids := [example.sample.id for example in examples if example.length > max_positions]:
        raise InvalidInputError(
            _(
                "Recordings that exceed the model's %(limit)s positions, with their targets (%(count)s): "
                "%(names)s. Split them, or shorten the targets."
            )
            % {"limit": max_positions, "count": len(ids), "names": format_name_list(ids)}
        )


def _create_optimizer(model: DualHead, settings: Settings) -> torch.optim.Optimizer:
    parameters_by_rate: dict[float, list[torch.nn.Parameter]] = {}
    for name, parameter in model.get_trainable_weights().items():
        rate = settings.projector_learning_rate if name.startswith("projector.") else settings.learning_rate
        parameters_by_rate.setdefault(rate, []).append(parameter)
    groups = [{"params": parameters, "initial_lr": rate} for rate, parameters in parameters_by_rate.items()]
    return torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)
