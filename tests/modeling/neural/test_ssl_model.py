import random
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from modeling.audio.waveform import SAMPLE_RATE
from modeling.baselines import SslSettings
from modeling.errors import ConfigurationError, InsufficientMemoryError, InvalidInputError
from modeling.labels import BINARY, CLASSES
from modeling.neural.baselines import ssl_features
from modeling.neural.baselines.ssl_classifier import Classifier, EncodedSample
from modeling.neural.baselines.ssl_features import SslFeatureCache
from modeling.neural.baselines.ssl_model import fit_and_predict, sample_excerpts
from modeling.neural.training import select_best_epoch
from tests.tiny_baselines import write_tiny_ssl, write_transcribed_samples
from tests.tiny_models import write_tone

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def ssl_settings(tmp_path_factory):
    models = write_tiny_ssl(tmp_path_factory.mktemp("models"))
    return SslSettings(models=models, epochs=4, excerpts=4, batch_size=12, learning_rate=1e-3)


@pytest.fixture(scope="module")
def splits(tmp_path_factory):
    directory = tmp_path_factory.mktemp("recordings")
    return [
        write_transcribed_samples(directory, name, count)
        for name, count in (("train", 9), ("dev", 3), ("test", 3))
    ]


def get_labels(items):
    return tuple(item.label for item in items)


def test_learns_from_audio(ssl_settings, splits):
    without_text = [[replace(sample, transcript="") for sample in split] for split in splits]
    predictions = fit_and_predict(*without_text, SslSettings(models=ssl_settings.models))
    assert all(p.probabilities[label] > 0.5 for p, label in zip(predictions, CLASSES, strict=True))


def test_learns_from_text(ssl_settings, splits):
    same_audio = [[replace(sample, audio=splits[0][0].audio) for sample in split] for split in splits]
    assert get_labels(fit_and_predict(*same_audio, ssl_settings)) == CLASSES


def test_result_depends_only_on_seed(ssl_settings, splits):
    train, dev, test = splits
    first = fit_and_predict(train, dev, test, ssl_settings)
    assert (
        fit_and_predict(train[::-1], dev[::-1], [replace(s, label=None) for s in test], ssl_settings) == first
    )
    assert fit_and_predict(train, dev, test, replace(ssl_settings, seed=1)) != first


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("language", ["zh", "en"])
def test_gpu_matches_cpu(ssl_settings, splits, language, monkeypatch):
    # Disable dropout, because the CPU and CUDA generators differ.
    monkeypatch.setattr(Classifier, "train", lambda model, mode=True: torch.nn.Module.train(model, False))
    uncached = [[replace(sample, language=language, cache=None) for sample in split] for split in splits]
    on_gpu = fit_and_predict(*uncached, ssl_settings)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for expected, actual in zip(fit_and_predict(*uncached, ssl_settings), on_gpu, strict=True):
        assert actual.probabilities == pytest.approx(expected.probabilities, abs=1e-3)


def test_best_epoch_is_used(ssl_settings, splits):
    train, dev, _test = splits
    # With rotated labels, the dev metrics worsen during training.
    dev = [replace(sample, label=CLASSES[index - 1]) for index, sample in enumerate(dev)]
    reports = []
    predictions = fit_and_predict(train, dev, dev, ssl_settings, reports.append)
    best = select_best_epoch(max((report.history for report in reports), key=len))
    loss = -np.mean([np.log(p.probabilities[s.label]) for p, s in zip(predictions, dev, strict=True)])
    assert best.number < ssl_settings.epochs
    assert loss == pytest.approx(best.dev_loss, abs=1e-4)


def test_linear_learning_rate_decay(ssl_settings, splits, monkeypatch):
    rates = []
    monkeypatch.setattr(torch.optim.Adam, "step", lambda self: rates.append(self.param_groups[0]["lr"]))
    fit_and_predict(*splits, SslSettings(models=ssl_settings.models, epochs=2, excerpts=2, batch_size=9))
    assert rates == pytest.approx([4e-5, 3e-5, 2e-5, 1e-5])


def test_joint_languages_and_classes(ssl_settings, splits, tmp_path):
    joint = [
        [replace(s, language="zh") for s in split]
        + write_transcribed_samples(tmp_path, name, count, classes=BINARY)
        for split, name, count in zip(splits, "abc", (6, 2, 2), strict=True)
    ]
    predictions = fit_and_predict(*joint, ssl_settings)
    assert get_labels(predictions) == CLASSES + BINARY
    assert [tuple(p.probabilities) for p in predictions] == [CLASSES] * 3 + [BINARY] * 2
    assert [sum(p.probabilities.values()) for p in predictions] == pytest.approx([1] * 5)


def test_invalid_recordings(ssl_settings, splits):
    train, dev, (valid, *_others) = splits
    changes = [{"audio": Path(__file__)}, {"transcript": None}, {"language": "zh"}, {}]
    test = [replace(valid, **change) for change in changes]
    unreadable, untranscribed, foreign, valid_result = fit_and_predict(train, dev, test, ssl_settings)
    assert "as audio" in unreadable.error
    assert "no transcript" in untranscribed.error
    assert "language" in foreign.error
    assert valid_result.label == valid.label
    with pytest.raises(InvalidInputError, match="test-0"):
        fit_and_predict([*train, test[0]], dev, [], ssl_settings)


def test_cache_hit_needs_no_encoder(ssl_settings, splits, monkeypatch):
    fit_and_predict(*splits, ssl_settings)
    monkeypatch.delattr(ssl_features, "SpeechEncoder")
    assert get_labels(fit_and_predict(*splits, replace(ssl_settings, seed=1))) == CLASSES


def test_long_inputs_are_not_truncated(ssl_settings, splits, tmp_path):
    feature_cache = SslFeatureCache(*ssl_settings.get_encoder_names("en"), CPU)

    def compute_rows(pitch, word):
        audio = write_tone(tmp_path / "long.wav", pitch, delay=44)
        return feature_cache.compute_rows(replace(splits[0][0], audio=audio, transcript="a " * 700 + word))

    first = compute_rows(250, "b")
    assert len(first) >= 45 / 2
    assert not torch.allclose(first[-1], compute_rows(4000, "b")[-1], atol=1e-3)
    assert not torch.allclose(first[-1], compute_rows(250, "c")[-1], atol=1e-3)


def test_very_short_recording(ssl_settings, splits, tmp_path):
    audio = write_tone(tmp_path / "click.wav", 250, seconds=20 / SAMPLE_RATE)
    assert (
        len(
            SslFeatureCache(*ssl_settings.get_encoder_names("zh"), CPU).compute_rows(
                replace(splits[0][0], audio=audio)
            )
        )
        == 1
    )


def test_padding_is_masked(splits):
    short, long = (EncodedSample(splits[0][0], torch.randn(length, 8)) for length in (2, 9))
    model = Classifier([short, long], CLASSES, dropout=0)
    assert torch.allclose(model([long, short])[1], model([short])[0], atol=1e-5)


def test_excerpt_sampling(splits):
    train = [EncodedSample(sample, torch.arange(10)) for sample in splits[0] if sample.label == "HC"]
    excerpts = sample_excerpts([*train, EncodedSample(splits[0][2], torch.arange(10))], 400, random.Random(0))
    assert Counter(item.sample.label for item in excerpts) == {"HC": 200, "AD": 200}
    assert {len(item.rows) for item in excerpts} == set(range(5, 11))
    assert {int(item.rows[0]) for item in excerpts} == set(range(6))
    assert all((item.rows.diff() == 1).all() for item in excerpts)


def test_swapped_encoders(ssl_settings, splits):
    swapped = {"speech_en": ssl_settings.models["text_en"], "text_en": ssl_settings.models["speech_en"]}
    for role, name in swapped.items():
        with pytest.raises(ConfigurationError, match="cannot be this encoder"):
            fit_and_predict(*splits, replace(ssl_settings, models={**ssl_settings.models, role: name}))


def test_pickle_is_not_executed(ssl_settings, splits, tmp_path):
    class ExecutablePickle:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    directory = shutil.copytree(ssl_settings.models["speech_en"], tmp_path / "model")
    torch.save({"weight": ExecutablePickle()}, directory / "pytorch_model.bin")
    with pytest.raises(ConfigurationError, match="cannot be loaded"):
        fit_and_predict(
            *splits, replace(ssl_settings, models={**ssl_settings.models, "speech_en": directory})
        )
    assert not (tmp_path / "ran").exists()


def test_out_of_memory(ssl_settings, splits, monkeypatch):
    monkeypatch.setattr(Classifier, "forward", lambda self, batch: torch.empty(2**55))
    with pytest.raises(InsufficientMemoryError, match="ran out of memory"):
        fit_and_predict(*splits, ssl_settings)
