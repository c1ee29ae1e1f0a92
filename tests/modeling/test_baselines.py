from dataclasses import replace
from fnmatch import fnmatch

import pytest

from modeling.baselines import SslSettings, check_ssl_data
from modeling.checks import check_data
from modeling.errors import InvalidInputError
from modeling.records import compute_fingerprint
from modeling.settings import Settings
from tests.tiny_baselines import write_transcribed_samples


@pytest.fixture
def data(tmp_path):
    return write_transcribed_samples(tmp_path, "train", 3), write_transcribed_samples(tmp_path, "dev", 2)


def test_required_models():
    required = SslSettings().list_required_models(["en", "en-GB"])
    files = ["pytorch_model.bin", "flax_model.msgpack", "tf_model.h5"]
    assert {
        name: [f for f in files if any(fnmatch(f, p) for p in patterns)] for name, patterns in required
    } == {
        "google-bert/bert-base-uncased": [],
        "microsoft/wavlm-base-plus": ["pytorch_model.bin"],
    }
    shared = SslSettings(models={"text_zh": "one", "text_en": "one"})
    assert len(shared.list_required_models(["zh-CN", "en"])) == 3


@pytest.mark.parametrize(
    "values",
    [{"epochs": 0}, {"excerpts": 1.5}, {"final_learning_rate": 0}, {"dropout": 1}, {"models": {"a": "b"}}],
)
def test_invalid_setting(values):
    with pytest.raises(InvalidInputError, match=next(iter(values))):
        SslSettings(**values)


def test_missing_transcript(data):
    train, dev = data
    dev = [replace(dev[0], transcript=""), replace(dev[1], transcript=None)]
    problem = "Recordings without a transcript (1): dev-1."
    assert check_ssl_data(train, dev) == check_data(train, dev, Settings(backbone="text")) == [problem]
    assert check_data(train, dev, Settings()) == []


def test_dev_language_missing_from_train(data):
    [problem] = check_ssl_data(data[0], [replace(data[1][0], language="zh")])
    assert "language" in problem


def test_fingerprint_includes_transcript(data):
    assert len({compute_fingerprint([replace(data[0][0], transcript=text)]) for text in (None, "", "a")}) == 3
