import numpy as np
import pytest

from modeling.audio.silence import find_quiet_spans
from modeling.audio.waveform import SAMPLE_RATE


def test_long_pauses_over_noise():
    rng = np.random.default_rng(1)
    parts = [(2, 0.2), (1, 0.01), (2, 0.2), (3, 0.01), (1, 0.2)]
    samples = np.concatenate([rng.normal(0, level, seconds * SAMPLE_RATE) for seconds, level in parts])
    assert find_quiet_spans(samples).tolist() == [pytest.approx([5, 8], abs=0.05)]
    assert find_quiet_spans(samples[:10]).tolist() == []
