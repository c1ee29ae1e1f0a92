from itertools import islice

import numpy as np
import pytest

from modeling.audio.matching import BLOCK_SIZE, compute_loudness_contour, find_matches
from modeling.audio.quality import detect_faults
from modeling.audio.waveform import SAMPLE_RATE, decode
from tests.reprocessing import add_noise, reprocess_samples
from tests.shared import DATA, needs_shared_data

TIME = np.arange(30 * SAMPLE_RATE) / SAMPLE_RATE
CONSTANT_SIGNALS = {
    "nothing": TIME * 0,
    "hum": 0.3 * np.sin(2 * np.pi * 50 * TIME),
    "hiss": np.random.default_rng(0).normal(0, 0.05, len(TIME)),
}


@pytest.fixture(scope="module")
def speech():
    speakers = islice(sorted((DATA / "speechocean762/audio").iterdir()), 4)
    return [np.concatenate([decode(path) for path in sorted(speaker.iterdir())]) for speaker in speakers]


@pytest.mark.slow
@needs_shared_data
def test_matches_only_reprocessed_copies(speech):
    random, contours = np.random.default_rng(0), {}
    for number, half in enumerate(half for samples in speech for half in np.array_split(samples, 2)):
        original = add_noise(half, random, 10)
        contours |= {
            f"{number} old": compute_loudness_contour(original),
            f"{number} new": compute_loudness_contour(reprocess_samples(original, random)),
        }
    pairs = sorted(sorted((match.first, match.second)) for match in find_matches(contours, contours))
    assert pairs == [[f"{number} new", f"{number} old"] for number in range(8)]


def test_matches_across_blocks():
    random = np.random.default_rng(0)
    old = {f"old {number}": random.bytes(600 + 3 * number) for number in range(3 * BLOCK_SIZE)}
    new = {name.replace("old", "new"): contour[150:] for name, contour in old.items()}
    assert {(match.first, match.second) for match in find_matches(old | new, new)} == set(
        zip(new, old, strict=True)
    )
    assert list(find_matches(old | new, ())) == []


@pytest.mark.parametrize("name", CONSTANT_SIGNALS)
def test_constant_signal_is_silent(name):
    assert detect_faults(CONSTANT_SIGNALS[name]) == ["silent"]
    assert (
        list(find_matches(dict.fromkeys("ab", compute_loudness_contour(CONSTANT_SIGNALS[name])), "ab")) == []
    )


@pytest.mark.slow
@needs_shared_data
def test_faults_of_real_speech(speech):
    for samples in speech:
        loud = samples / np.abs(samples).max()
        assert detect_faults(loud) == detect_faults(loud / 30) == []
        assert detect_faults(np.pad(loud[: 4 * SAMPLE_RATE], 30 * SAMPLE_RATE)) == []
        assert detect_faults((loud * 10).clip(-1, 1) / 4) == ["clipped"]
        assert detect_faults(loud[: 4 * SAMPLE_RATE]) == ["short"]
