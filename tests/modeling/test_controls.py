import wave
from dataclasses import replace

import numpy as np
import pytest

from modeling.audio import waveform
from modeling.audio.silence import compute_pause_durations, compute_timing_features
from modeling.audio.waveform import SAMPLE_RATE
from modeling.controls import CONTROLS, fit_and_predict
from modeling.errors import InsufficientMemoryError, InvalidInputError, UserFacingError
from modeling.labels import BINARY, CLASSES
from modeling.logistic import LogisticClassifier
from modeling.records import Prediction, Sample

PAUSE_SECONDS = {"HC": 0.3, "MCI": 1, "AD": 2}


def make_waveform(*seconds, noise=0.002):
    """Return alternating tones and pauses with the given durations, plus white noise."""
    is_tone = np.concatenate(
        [np.full(int(duration * SAMPLE_RATE), index % 2 == 0) for index, duration in enumerate(seconds)]
    )
    white_noise = noise * np.random.default_rng(0).standard_normal(len(is_tone))
    return (white_noise + 0.3 * is_tone * np.sin(np.arange(len(is_tone)) / 5)).astype(np.float32)


def write_samples(directory, name, labels, classes=CLASSES):
    """Write recordings of equal duration, in which only the pause length determines the class."""
    samples = []
    for index, label in enumerate(labels):
        sample_id, pause = f"{name}-{index}", PAUSE_SECONDS[label] + index / 50
        with wave.open(str(directory / sample_id), "wb") as file:
            file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            file.writeframes((make_waveform(0.5, pause, 3 - pause) * 32767).astype("<i2").tobytes())
        samples.append(
            Sample(
                id=sample_id, participant=sample_id, audio=directory / sample_id, label=label, classes=classes
            )
        )
    return samples


@pytest.fixture
def train(tmp_path):
    return write_samples(tmp_path, "train", [*CLASSES * 3, "MCI", "MCI", "AD"])


@pytest.fixture
def test(tmp_path):
    return write_samples(tmp_path, "test", CLASSES)


def test_majority_uses_each_corpus_classes(tmp_path, train):
    others = write_samples(tmp_path, "other", ["HC"] * 6)
    test = [others[0], replace(others[1], classes=BINARY)]
    assert fit_and_predict(train, others[2:], test, "majority") == [
        Prediction("other-0", label="MCI"),
        Prediction("other-1", label="AD"),
    ]


def test_majority_tie_prefers_milder_class(train, test):
    assert {prediction.label for prediction in fit_and_predict(train[8::-1], [], test, "majority")} == {"HC"}


def test_silence_separates_classes_by_pauses(train, test):
    predictions = fit_and_predict(train, [], [replace(sample, label=None) for sample in test], "silence")
    assert [prediction.label for prediction in predictions] == list(CLASSES)
    assert predictions == fit_and_predict(train[::-1], [], test, "silence")


def test_binary_corpus_has_no_mci_probability(tmp_path, train):
    binary = write_samples(tmp_path, "binary", BINARY * 3, BINARY)
    for training_samples in (train, binary[2:]):
        predictions = fit_and_predict(training_samples, [], binary[:2], "silence")
        assert [(prediction.label, tuple(prediction.probabilities)) for prediction in predictions] == [
            ("HC", BINARY),
            ("AD", BINARY),
        ]
        assert sum(predictions[0].probabilities.values()) == pytest.approx(1)


def test_unreadable_audio_in_test_and_train(train, test):
    test[1].audio.write_text("not sound")
    assert [bool(prediction.error) for prediction in fit_and_predict(train, [], test, "silence")] == [
        False,
        True,
        False,
    ]
    with pytest.raises(UserFacingError, match="test-1"):
        fit_and_predict(train + test, [], [], "silence")


@pytest.mark.parametrize("control", CONTROLS)
def test_rejects_class_without_training_data(train, test, control):
    with pytest.raises(InvalidInputError, match="without a training recording: AD"):
        fit_and_predict(train[:2], [], test, control)


def test_out_of_memory_error(train, test, monkeypatch):
    monkeypatch.setattr(waveform, "decode", lambda path: np.empty(2**55))
    with pytest.raises(InsufficientMemoryError, match="split the longest"):
        fit_and_predict(train, [], test, "silence")


def compute_softmax(logits):
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def predict_by_gradient_descent(features, class_indices, test_features):
    """Minimise the cross-entropy plus half the squared weights, on standardised features."""
    mean, scale = features.mean(axis=0), np.where(features.std(axis=0), features.std(axis=0), 1)
    inputs, test_inputs = (
        np.c_[(rows - mean) / scale, np.ones(len(rows))] for rows in (features, test_features)
    )
    targets = np.eye(class_indices.max() + 1)[class_indices]
    weights = np.zeros((inputs.shape[1], targets.shape[1]))
    learning_rate = 1 / np.linalg.norm(inputs, 2) ** 2
    for _step in range(5000):
        gradient = inputs.T @ (compute_softmax(inputs @ weights) - targets)
        gradient[:-1] += weights[:-1]  # the intercepts are not penalised
        if targets.shape[1] == 2:
            gradient[:, 0] = 0  # a binary model has one weight vector
        weights -= learning_rate * gradient
    return compute_softmax(test_inputs @ weights)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("separation", [0.5, 50])
def test_regression_matches_gradient_descent(class_count, separation):
    rng = np.random.default_rng(0)
    class_indices = np.concatenate(
        [np.arange(class_count), rng.integers(class_count, size=60), np.zeros(30, int)]
    )
    features = rng.standard_normal((len(class_indices), 5)) * [1, 100, 0.01, 1, 0]
    features += np.outer(class_indices, [separation, 9, 0, 0, 0])
    model = LogisticClassifier(features, class_indices)
    expected = predict_by_gradient_descent(features, class_indices, features + 0.01)
    assert model.predict_probabilities(features + 0.01, list(range(class_count))) == pytest.approx(
        expected, abs=1e-5
    )


def test_class_subset_does_not_underflow():
    model = LogisticClassifier(np.array([[0.0, 0], [1, 1], [2, 0]]), np.arange(3))
    outlier = np.array([[1, 1e6]])
    assert model.predict_probabilities(outlier, [0, 1, 2]).tolist() == [[0, 1, 0]]
    assert model.predict_probabilities(outlier, [0, 2])[0] == pytest.approx([0.5, 0.5], abs=0.01)


@pytest.mark.parametrize(("gain", "noise"), [(1, 0), (0.02, 0.002), (1, 0.05)])
def test_pause_detection_at_any_loudness(gain, noise):
    durations = compute_pause_durations(gain * make_waveform(0, 0.5, 1, 0.1, 1, 2, 1, 0.3, noise=noise))
    assert durations == pytest.approx([0.5, 2, 0.3], abs=0.03)


def test_timing_of_degenerate_recordings():
    assert compute_timing_features(make_waveform(2))["silent_share"] == 0
    assert compute_timing_features(np.zeros(SAMPLE_RATE, np.float32))["silent_share"] == 1
    assert np.isfinite(list(compute_timing_features(make_waveform(0.001)).values())).all()
