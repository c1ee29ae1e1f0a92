"""Detection of silent, clipped and very short recordings."""

import numpy as np

from modeling.audio.waveform import SAMPLE_RATE, compute_levels
from modeling.messages import _

FAULTS = ("silent", "clipped", "short")

SHORT_SECONDS = 5
FRAME_SAMPLES = SAMPLE_RATE // 20
# Speech is audible and exceeds the noise floor. Hiss and hum can be loud, but their level is constant.
AUDIBLE_DB, MIN_ABOVE_FLOOR_DB = -60, 6
MIN_SOUND_SECONDS = 0.5
# Resampling and lossy codecs add ripple to a clipped peak, so samples near the ceiling count as clipped.
CEILING_RATIO, MAX_CLIPPED_FRACTION = 0.9, 0.01
# A longer recording is subsampled to at least this many samples to estimate the clipped fraction.
CLIPPING_SAMPLE_COUNT = 60 * SAMPLE_RATE


def detect_faults(samples: np.ndarray) -> list[str]:
    """Return the FAULTS of 16 kHz mono `samples`. One word in a long silence is not "silent"."""
    is_silent = _is_silent(samples)
    flags = (is_silent, not is_silent and _is_clipped(samples), len(samples) < SHORT_SECONDS * SAMPLE_RATE)
    return [fault for fault, is_present in zip(FAULTS, flags, strict=True) if is_present]


def describe_fault(fault: str) -> str:
    return {
        "silent": _("The recording is silent, or holds only steady noise."),
        "clipped": _("The recording is so loud that it is distorted."),
        "short": _("The recording is shorter than %(seconds)d seconds.") % {"seconds": SHORT_SECONDS},
    }[fault]


def _is_silent(samples: np.ndarray) -> bool:
    levels = compute_levels(samples, FRAME_SAMPLES)
    has_sound = levels > max(AUDIBLE_DB, np.percentile(levels, 5) + MIN_ABOVE_FLOOR_DB)
    return bool(has_sound.sum() * FRAME_SAMPLES < MIN_SOUND_SECONDS * SAMPLE_RATE)


def _is_clipped(samples: np.ndarray) -> bool:
    """Compare with the recording's own ceiling, because its gain may have been reduced after clipping."""
    amplitudes = np.abs(samples[:: max(1, len(samples) // CLIPPING_SAMPLE_COUNT)])
    rank = len(amplitudes) * 999 // 1000
    ceiling = np.partition(amplitudes, rank)[rank]  # Ten times as fast as `np.quantile`.
    clipped_count = np.count_nonzero(amplitudes >= CEILING_RATIO * ceiling)
    return bool(clipped_count > MAX_CLIPPED_FRACTION * len(amplitudes))
