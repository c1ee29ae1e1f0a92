import shutil
from dataclasses import replace

import pytest

from modeling.errors import InvalidInputError
from modeling.labels import BINARY
from modeling.records import compute_fingerprint
from tests.tiny_models import write_tone, write_tone_samples


@pytest.fixture
def samples(tmp_path):
    return write_tone_samples(tmp_path, "r", 2)


def test_fingerprint_ignores_order_and_paths(samples, tmp_path):
    moved = replace(samples[0], audio=shutil.copy(samples[0].audio, tmp_path / "elsewhere.wav"), cache=None)
    assert compute_fingerprint([samples[1], moved]) == compute_fingerprint(samples)


@pytest.mark.parametrize(
    "change",
    [{"label": "AD"}, {"target": "Other."}, {"task": "PR"}, {"instruction": "Count."}, {"classes": BINARY}],
)
def test_fingerprint_includes_inputs(samples, change):
    assert compute_fingerprint([replace(samples[0], **change), samples[1]]) != compute_fingerprint(samples)


def test_fingerprint_includes_audio(samples):
    before = compute_fingerprint(samples)
    write_tone(samples[0].audio, 300)
    assert compute_fingerprint(samples) != before


def test_missing_audio(samples):
    samples[1].audio.unlink()
    with pytest.raises(InvalidInputError, match="r-1"):
        compute_fingerprint(samples)
