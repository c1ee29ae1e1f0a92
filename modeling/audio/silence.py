"""Pause detection and timing features, computed from signal level alone."""

import numpy as np

from modeling.audio.waveform import SAMPLE_RATE, compute_levels

FRAME_SAMPLES = SAMPLE_RATE // 50
# Shorter gaps occur within words.
MIN_PAUSE_SECONDS = 0.25
LONG_PAUSE_SECONDS = 2.0
# Bounds on the threshold's distance below the loud frames: a constant signal has no pauses, and digital
# silence must not lower the threshold without limit.
MIN_DROP_DB, MAX_DROP_DB = 6, 30
INAUDIBLE_DB = -80


def find_quiet_spans(samples: np.ndarray, min_seconds: float = LONG_PAUSE_SECONDS) -> np.ndarray:
    """Return a (start, end) row in seconds for each quiet span, including leading and trailing ones."""
    levels = compute_levels(samples, FRAME_SAMPLES)
    floor_db, peak_db = np.percentile(levels, [5, 99])
    threshold_db = max(peak_db - np.clip((peak_db - floor_db) / 2, MIN_DROP_DB, MAX_DROP_DB), INAUDIBLE_DB)
    spans = np.flatnonzero(np.diff(levels < threshold_db, prepend=False, append=False)).reshape(-1, 2)
    is_long = (spans[:, 1] - spans[:, 0]) * FRAME_SAMPLES >= min_seconds * SAMPLE_RATE
    return spans[is_long] * FRAME_SAMPLES / SAMPLE_RATE


def compute_pause_durations(samples: np.ndarray) -> np.ndarray:
    """Return the duration in seconds of each pause, including leading and trailing ones."""
    return np.diff(find_quiet_spans(samples, MIN_PAUSE_SECONDS)).ravel()


def compute_timing_features(samples: np.ndarray) -> dict[str, float]:
    """Return five features. Durations are log-transformed, so that an outlier does not set the scale."""
    seconds, durations = len(samples) / SAMPLE_RATE, compute_pause_durations(samples)
    return {
        "duration": np.log(seconds),
        "silent_share": durations.sum() / seconds,
        "pauses_per_second": len(durations) / seconds,
        "mean_pause": np.log1p(durations.sum() / max(1, len(durations))),
        "longest_pause": np.log1p(durations.max(initial=0)),
    }
