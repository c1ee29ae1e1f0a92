"""Train the SSL baseline and predict a test split."""

import math
import random
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from modeling.baselines import SslSettings, check_ssl_data
from modeling.checks import get_head_classes
from modeling.errors import InvalidInputError
from modeling.messages import _
from modeling.neural.baselines.ssl_classifier import Classifier, EncodedSample
from modeling.neural.baselines.ssl_features import SslFeatureCache
from modeling.neural.batching import iter_padded_batches
from modeling.neural.devices import enable_determinism, select_device, translate_memory_errors
from modeling.neural.features import InvalidRecordingError
from modeling.neural.training import ProgressCallback, select_best_epoch
from modeling.normalization import choose_language
from modeling.records import Epoch, Prediction, Progress, Sample, add_sample_context

# Rows per forward pass, including padding, so that one long recording does not pad the entire batch.
MICRO_BATCH_ROWS = 1024


@translate_memory_errors()
def fit_and_predict(
    train: Sequence[Sample],
    dev: Sequence[Sample],
    test: Sequence[Sample],
    settings: SslSettings,
    on_progress: ProgressCallback = lambda progress: None,
) -> list[Prediction]:
    """Return one prediction per sample of `test`, in the same order. Raise in `on_progress` to cancel."""
    if problems := check_ssl_data(train, dev):
        raise InvalidInputError(" ".join(problems))
    device, _dtype = select_device()
    labeled = [*sorted(train, key=lambda s: s.id), *sorted(dev, key=lambda s: s.id)]
    with enable_determinism(device):
        encoded, test_items = _encode_splits(labeled, test, settings, device, on_progress)
        torch.manual_seed(settings.seed)
        model = Classifier(encoded[: len(train)], get_head_classes(labeled), settings.dropout).to(device)
        _run_epochs(model, encoded[: len(train)], encoded[len(train) :], settings, on_progress)

    predictions = []
    for item in test_items:
        predictions.append(_predict_sample(model, item) if isinstance(item, EncodedSample) else item)
        on_progress(Progress("predicting", len(predictions), len(test)))
    return predictions


def sample_excerpts(train: Sequence[EncodedSample], count: int, rng: random.Random) -> list[EncodedSample]:
    """Return `count` shuffled, class-balanced excerpts, each covering at least half of a recording."""
    labels = sorted({item.sample.label or "" for item in train})
    groups = [[item for item in train if item.sample.label == label] for label in labels]
    excerpts = []
    for index in range(count):
        item = rng.choice(groups[index % len(groups)])
        length = rng.randint(math.ceil(len(item.rows) / 2), len(item.rows))
        start = rng.randint(0, len(item.rows) - length)
        excerpts.append(replace(item, rows=item.rows[start : start + length]))
    rng.shuffle(excerpts)
    return excerpts


def _encode_splits(
    labeled: Sequence[Sample],
    test: Sequence[Sample],
    settings: SslSettings,
    device: torch.device,
    on_progress: ProgressCallback,
) -> tuple[list[EncodedSample], list[EncodedSample | Prediction]]:
    """Encode both lists. An invalid labelled sample raises; an invalid test sample gets an error result."""
    on_progress(Progress("loading"))
    caches = {
        language: SslFeatureCache(*settings.get_encoder_names(language), device)
        for language in sorted({choose_language(sample.language) for sample in labeled})
    }

    def encode_sample(sample: Sample, index: int) -> EncodedSample:
        on_progress(Progress("features", index, len(labeled) + len(test)))
        if not (cache := caches.get(choose_language(sample.language))):
            raise InvalidRecordingError(_("No training recording is in this recording's language."))
        return EncodedSample(sample, cache.compute_rows(sample))

    encoded: list[EncodedSample] = []
    for sample in labeled:
        try:
            encoded.append(encode_sample(sample, len(encoded)))
        except InvalidRecordingError as error:
            raise add_sample_context(sample, error) from error
    test_items: list[EncodedSample | Prediction] = []
    for sample in test:
        try:
            test_items.append(encode_sample(sample, len(labeled) + len(test_items)))
        except InvalidRecordingError as error:
            test_items.append(Prediction(sample.id, error=str(error)))
    return encoded, test_items


def _run_epochs(
    model: Classifier,
    train: list[EncodedSample],
    dev: list[EncodedSample],
    settings: SslSettings,
    on_progress: ProgressCallback,
) -> None:
    """Train `model`, and load the best epoch's weights into it."""
    rng, batch_size = random.Random(settings.seed), settings.batch_size
    steps_per_epoch = math.ceil(len(train) * settings.excerpts / batch_size)
    total_steps = settings.epochs * steps_per_epoch
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    history: tuple[Epoch, ...] = ()

    for epoch in range(settings.epochs):
        model.train()
        excerpts, losses = sample_excerpts(train, steps_per_epoch * batch_size, rng), []
        for batch_index in range(steps_per_epoch):
            step = epoch * steps_per_epoch + batch_index
            optimizer.param_groups[0]["lr"] = settings.compute_learning_rate(step / max(1, total_steps - 1))
            losses.append(
                _train_step(
                    model, optimizer, excerpts[batch_index * batch_size : (batch_index + 1) * batch_size]
                )
            )
            on_progress(Progress("training", step + 1, total_steps, losses[-1], history))
        history += (_evaluate_epoch(model, dev, epoch + 1, sum(losses) / steps_per_epoch),)
        if select_best_epoch(history) is history[-1]:
            best_weights = deepcopy(model.state_dict())
        on_progress(Progress("evaluating", (epoch + 1) * steps_per_epoch, total_steps, losses[-1], history))
    model.load_state_dict(best_weights)


def _train_step(model: Classifier, optimizer: torch.optim.Optimizer, batch: list[EncodedSample]) -> float:
    total_loss = 0.0
    for logits, labels in _iter_logits(model, batch):
        loss = F.cross_entropy(logits, labels, reduction="sum") / len(batch)
        loss.backward()
        total_loss += loss.item()
    optimizer.step()
    optimizer.zero_grad()
    return total_loss


@torch.no_grad()
def _evaluate_epoch(model: Classifier, dev: list[EncodedSample], number: int, train_loss: float) -> Epoch:
    logits, labels = map(torch.cat, zip(*_iter_logits(model.eval(), dev), strict=True))
    loss = F.cross_entropy(logits, labels).item()
    if not math.isfinite(loss):
        raise InvalidInputError(_("Training diverged. Start a new run with a lower learning rate."))
    return Epoch(number, train_loss, loss, int((logits.argmax(1) == labels).sum()) / len(dev), loss, None)


def _iter_logits(model: Classifier, items: list[EncodedSample]) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield logits, (batch, classes), and true class indices, (batch,), for each micro-batch."""
    for language in model.projections:
        language_items = [item for item in items if item.language == language]
        for micro_batch in iter_padded_batches(language_items, lambda item: len(item.rows), MICRO_BATCH_ROWS):
            logits = model(micro_batch)
            labels = [model.classes.index(item.sample.label or "") for item in micro_batch]
            yield logits, torch.tensor(labels, device=logits.device)


@torch.no_grad()
def _predict_sample(model: Classifier, item: EncodedSample) -> Prediction:
    pairs = zip(model.classes, model([item])[0].double().softmax(0).tolist(), strict=True)
    probabilities = {label: probability for label, probability in pairs if label in item.sample.classes}
    return Prediction(item.sample.id, probabilities, max(probabilities, key=probabilities.__getitem__))
