from dataclasses import replace

import pytest

from modeling.checks import check_data
from modeling.labels import BINARY
from modeling.settings import Settings
from tests.tiny_models import write_tone_samples


@pytest.fixture
def data(tmp_path):
    return write_tone_samples(tmp_path, "train", 6), write_tone_samples(tmp_path, "dev", 3)


def test_valid_data(data):
    assert check_data(*data, Settings()) == []


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"target": " \n"}, "without a target explanation (1): dev-1."),
        ({"label": None}, "without a label (1): dev-1."),
        ({"classes": BINARY}, "not a class of their corpus (1): dev-1."),
        ({"participant": "train-0"}, "both the training and the dev split (1): train-0."),
        ({"id": "train-2"}, "more than once (1): train-2."),
    ],
)
def test_problem_names_recording(data, change, problem):
    train, dev = data
    dev[1] = replace(dev[1], **change)
    [message] = check_data(train, dev, Settings())
    assert problem in message


def test_problems_are_reported_together(data):
    train = [sample for sample in data[0] if sample.label != "MCI"]
    train[0].audio.unlink()
    no_dev, no_audio, no_class = check_data(train, [], Settings())
    assert "no dev recordings" in no_dev
    assert "missing (1): train-0" in no_audio
    assert no_class == "Classes without a training recording: MCI."


def test_objective_selects_requirements(data):
    train, dev = data
    assert (
        check_data(
            [replace(sample, target=None) for sample in train], dev, Settings(objective="classification")
        )
        == []
    )
    assert (
        check_data([replace(sample, label=None) for sample in train], dev, Settings(objective="generation"))
        == []
    )


def test_binary_corpora_need_no_mci(tmp_path):
    train, dev = (write_tone_samples(tmp_path, name, 2, classes=BINARY) for name in ("train", "dev"))
    assert check_data(train, dev, Settings()) == []
