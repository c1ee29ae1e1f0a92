"""Deterministic test audio."""

import numpy as np


def generate_waveform(seconds: float) -> np.ndarray:
    """Return a frequency-modulated tone plus amplitude-modulated noise, at 16 kHz."""
    time = np.arange(round(seconds * 16_000)) / 16_000
    tone = np.sin(2 * np.pi * (2500 * time + 500 * np.sin(4.1 * time) + 100 * np.sin(1.7 * time)))
    noise = np.random.RandomState(0).standard_normal(len(time)) * (1.05 + np.sin(2.3 * time))
    return (0.3 * tone + 0.02 * noise).astype(np.float32)
