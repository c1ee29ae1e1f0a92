import os
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from modeling.audio import waveform
from modeling.neural.features import BackboneFeatureCache
from modeling.neural.training import train
from tests.modeling.neural.reference_model import CPU
from tests.tiny_models import write_tone, write_tone_samples

pytestmark = pytest.mark.slow


@pytest.fixture
def sample(tmp_path):
    return write_tone_samples(tmp_path, "r", 1)[0]


def get_features(settings, sample):
    """Return the features of `sample`, and whether the encoder was loaded."""
    feature_cache = BackboneFeatureCache(settings, CPU, torch.float32)
    return feature_cache.prepare_features(sample)(), "encoder" in vars(feature_cache)


def test_cache_hit_needs_no_encoder(tiny_settings, sample):
    get_features(tiny_settings, sample)
    cached, encoder_loaded = get_features(
        replace(tiny_settings, models={**tiny_settings.models, "language_model": "another"}), sample
    )
    assert not encoder_loaded
    assert_close(cached, get_features(tiny_settings, replace(sample, cache=None))[0], atol=0, rtol=0)


def test_audio_is_decoded_once(tiny_settings, tmp_path, monkeypatch):
    data, decoded, decode = (
        (write_tone_samples(tmp_path, "train", 3), write_tone_samples(tmp_path, "dev", 1)),
        [],
        waveform.decode,
    )
    monkeypatch.setattr(waveform, "decode", lambda path: decoded.append(path) or decode(path))
    train(*data, tiny_settings, tmp_path / "first")
    train(*data, replace(tiny_settings, seed=1, objective="generation"), tmp_path / "second")
    assert len(decoded) == 4


def test_changed_audio_invalidates_cache(tiny_settings, sample):
    get_features(tiny_settings, sample)
    write_tone(sample.audio, 500, seconds=6)
    assert len(get_features(tiny_settings, sample)[0]["audio"]) == 30


def test_changed_encoder_invalidates_cache(tiny_settings, sample):
    get_features(tiny_settings, sample)
    os.utime(Path(tiny_settings.models["encoder"], "model.safetensors"), (0, 0))
    assert get_features(tiny_settings, sample)[1]


def test_corrupt_cache_is_rewritten(tiny_settings, sample):
    expected, _ = get_features(tiny_settings, replace(sample, cache=None))
    get_features(tiny_settings, sample)
    [file] = sample.cache.iterdir()
    file.write_bytes(file.read_bytes()[:-8])
    assert_close(get_features(tiny_settings, sample)[0], expected)
