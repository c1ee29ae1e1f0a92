"""Detection of duplicate recordings after filtering, resampling or trimming.

Such processing changes every sample, but not the timing of syllables, so recordings are compared by
cross-correlating their loudness contours.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from modeling.audio.waveform import SAMPLE_RATE, split_chunks

FRAMES_PER_SECOND = 20
HOP_SAMPLES = SAMPLE_RATE // FRAMES_PER_SECOND
# Windows overlap, so that the contour barely depends on the offset of a trimmed copy.
WINDOW_SAMPLES = 2 * HOP_SAMPLES
# The telephone band: above hum, and below what a lower sample rate loses.
BAND = slice(200 * WINDOW_SAMPLES // SAMPLE_RATE, 3400 * WINDOW_SAMPLES // SAMPLE_RATE)
# Copies may differ by this much in length, and in where they start.
MAX_LAG_FRAMES = 10 * FRAMES_PER_SECOND
# Shorter recordings correlate by chance.
MIN_FRAME_COUNT = 15 * FRAMES_PER_SECOND
# Noise reduction changes the depth of pauses most, so levels are clipped this far below speech.
RANGE_DB = 25
# Between the lowest similarity of copies and the highest of unrelated pairs in benchmarks/matching.py.
THRESHOLD = 0.55
BLOCK_SIZE = 64


@dataclass(frozen=True)
class Match:
    first: str
    second: str
    similarity: float


def compute_loudness_contour(samples: np.ndarray) -> bytes:
    """Return the loudness of `samples`, a byte per 50 ms frame, normalised for volume."""
    # Only the end is padded, to avoid copying all samples.
    tail_start = max(0, len(samples) // HOP_SAMPLES - 1) * HOP_SAMPLES
    parts = [samples[: tail_start + HOP_SAMPLES]] if tail_start else []
    parts.append(np.pad(samples[tail_start:], (0, WINDOW_SAMPLES)))
    frames = (
        chunk
        for part in parts
        for chunk in split_chunks(sliding_window_view(part, WINDOW_SAMPLES)[::HOP_SAMPLES])
    )
    taper = np.hanning(WINDOW_SAMPLES).astype(np.float32)
    # Without a norm, NumPy transforms in float64, at a third of the speed.
    power = np.concatenate(
        [(np.abs(np.fft.rfft(chunk * taper, norm="ortho")[:, BAND]) ** 2).sum(axis=1) for chunk in frames]
    )
    loudness = 10 * np.log10(power * WINDOW_SAMPLES + 1e-12)
    level = 1 + (loudness - np.percentile(loudness, 98)) / RANGE_DB
    return np.rint(level.clip(0, 1) * 255).astype(np.uint8).tobytes()


def find_matches(
    contours: Mapping[str, bytes], new: Collection[str], threshold: float = THRESHOLD
) -> Iterator[Match]:
    """Yield the pairs of similar length that reach `threshold` and include a name in `new`."""
    candidate_lengths = {
        len(contours[name]) + lag
        for name in new
        if name in contours
        for lag in range(-MAX_LAG_FRAMES, MAX_LAG_FRAMES + 1)
    }
    signals = {
        name: _normalize_contour(values)
        for name, values in contours.items()
        if len(values) in candidate_lengths and _is_distinctive(values)
    }
    names = sorted(signals, key=lambda name: (len(signals[name]), name))
    lengths = np.array([len(signals[name]) for name in names])
    is_new = np.array([name in new for name in names], dtype=bool)
    starts = np.searchsorted(lengths, lengths - MAX_LAG_FRAMES, side="left")
    ends = np.searchsorted(lengths, lengths + MAX_LAG_FRAMES, side="right")

    def get_candidates(index: int) -> np.ndarray:
        """Return the indices to compare with, so that no pair is compared twice."""
        neighbors = np.arange(starts[index], ends[index])
        return neighbors[(neighbors > index) | ~is_new[neighbors]]

    for _block, group in groupby(np.flatnonzero(is_new).tolist(), lambda index: index // BLOCK_SIZE):
        # A block shares its spectra, so that a pair costs a single inverse transform.
        candidates_by_index = {index: get_candidates(index) for index in group}
        required_indices = np.unique(
            np.concatenate([list(candidates_by_index), *candidates_by_index.values()])
        )
        size = -(-(int(lengths[required_indices[-1]]) + MAX_LAG_FRAMES) // 256) * 256
        spectra = np.array([np.fft.rfft(signals[names[other]], size) for other in required_indices])
        for index, others in candidates_by_index.items():
            correlations = np.fft.irfft(
                spectra[required_indices.searchsorted(others)]
                * spectra[required_indices.searchsorted(index)].conj(),
                size,
            )
            similarities = np.maximum(
                correlations[:, : MAX_LAG_FRAMES + 1].max(axis=1),
                correlations[:, -MAX_LAG_FRAMES:].max(axis=1),
            )
            for other, similarity in zip(
                others[similarities >= threshold], similarities[similarities >= threshold], strict=True
            ):
                yield Match(names[min(index, other)], names[max(index, other)], round(float(similarity), 2))


def _is_distinctive(contour: bytes) -> bool:
    """Return false for a short or flat `contour`, such as silence or a tone, which matches any other."""
    steps = np.abs(np.diff(np.frombuffer(contour, np.uint8).astype(int)))
    return len(contour) >= MIN_FRAME_COUNT and (steps > 255 * 3 / RANGE_DB).sum() >= 40


def _normalize_contour(contour: bytes) -> np.ndarray:
    """Subtract the local mean, whose trend unrelated recordings share, and scale to unit norm."""
    levels = np.frombuffer(contour, np.uint8).astype(np.float32)
    radius = FRAMES_PER_SECOND // 2
    window = np.full(2 * radius + 1, 1 / (2 * radius + 1), np.float32)
    detrended = levels - np.convolve(np.pad(levels, radius, mode="edge"), window, mode="valid")
    return detrended / np.linalg.norm(detrended)
