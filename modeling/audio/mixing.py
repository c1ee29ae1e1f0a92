"""Downmixing of channels and tracks to mono, so that no speaker is dropped or cancelled."""

from collections.abc import Iterable

import numpy as np

# A channel 60 dB below the loudest is unused, so it must not attenuate the others.
MIN_ENERGY_RATIO = 1e-6


def compute_mix_weights(products: np.ndarray) -> np.ndarray:
    """Return a weight per channel from the (channels, channels) matrix of their inner products.

    The weights average the channels that are in use, and invert one that would cancel the preceding ones.
    """
    energies = products.diagonal()
    weights = (~(energies < energies.max() * MIN_ENERGY_RATIO)).astype(np.float32)
    for index in range(1, len(weights)):
        preceding = weights[:index]
        total_energy = preceding @ products[:index, :index] @ preceding + energies[index]
        if preceding @ products[:index, index] < -0.25 * total_energy:
            weights[index] *= -1
    return weights / int(np.count_nonzero(weights))


def mix_segments(segments: list[list[np.ndarray]]) -> np.ndarray:
    """Downmix consecutive segments of one or two channels each, in place, and concatenate them."""
    if stereo_segments := [segment for segment in segments if len(segment) == 2]:
        products = np.zeros((2, 2))
        for segment in stereo_segments:
            products += [[first @ second for first in segment] for second in segment]
        weights = compute_mix_weights(products)
        for left, right in stereo_segments:
            left *= weights[0]
            right *= weights[1]
            left += right
    return np.concatenate([segment[0] for segment in segments]) if len(segments) > 1 else segments[0][0]


def mix_tracks(tracks: Iterable[np.ndarray]) -> np.ndarray:
    """Average simultaneous mono `tracks` in place, with at most two of them in memory."""
    total, used_count = np.zeros(0, np.float32), 0
    for track in tracks:
        if not len(total):
            total, used_count = track, 1
            continue
        product = total[: len(track)] @ track[: len(total)]
        signs = np.sign(compute_mix_weights(np.array([[total @ total, product], [product, track @ track]])))
        used_count = used_count * bool(signs[0]) + bool(signs[1])
        total *= signs[0]
        track *= signs[1]
        if len(track) > len(total):
            total, track = track, total
        total[: len(track)] += track
    if used_count > 1:
        total /= used_count
    return total
