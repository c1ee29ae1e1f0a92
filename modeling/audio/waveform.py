"""Decoding to 16 kHz mono, and the playback file and waveform peaks for browsers."""

from pathlib import Path

import numpy as np

from modeling.errors import InvalidInputError
from modeling.messages import _
from modeling.storage import write_file_atomically

SAMPLE_RATE = 16_000
MAX_SECONDS = 2 * 60 * 60
# Long recordings are processed in chunks of this many samples, to avoid a second copy in memory.
CHUNK_SAMPLES = 1 << 18


def decode(path: Path) -> np.ndarray:
    """Mix all channels and tracks to float32 mono. Raise InvalidInputError if the file is damaged."""
    from modeling.audio import transcoding  # FFmpeg takes 15 MB, and a web process seldom needs it

    samples = transcoding.decode_file(path)
    peak = np.maximum(samples.max(), -samples.min())
    if not np.isfinite(peak):
        raise build_damaged_audio_error(np.isfinite(samples).argmin() / SAMPLE_RATE)
    if peak > 1:
        samples /= peak
    return samples


def write_playback(samples: np.ndarray, target: Path) -> None:
    """Write 16-bit FLAC with no tags, since tags can name the participant or the diagnosis."""
    from modeling.audio import transcoding

    pcm = (np.rint(chunk * 32768).clip(-32768, 32767).astype(np.int16) for chunk in split_chunks(samples))
    write_file_atomically(target, transcoding.encode_flac(pcm))


def compute_peaks(samples: np.ndarray, count: int = 600) -> bytes:
    """Return the peak amplitude in each of `count` equal spans, scaled to a maximum of 255."""
    if not samples.any():
        return bytes(count)
    starts = np.arange(count) * len(samples) // count
    amplitudes = np.maximum(np.maximum.reduceat(samples, starts), -np.minimum.reduceat(samples, starts))
    return np.rint(amplitudes / amplitudes.max() * 255).astype(np.uint8).tobytes()


def compute_levels(samples: np.ndarray, frame_size: int) -> np.ndarray:
    """Return the level in dBFS of each frame of `frame_size` samples."""
    if len(samples) < frame_size:
        samples = np.pad(samples, (0, frame_size - len(samples)))
    frames = samples[: len(samples) // frame_size * frame_size].reshape(-1, frame_size)
    return 10 * np.log10(np.concatenate([chunk.var(axis=1) for chunk in split_chunks(frames)]) + 1e-12)


def split_chunks(array: np.ndarray) -> list[np.ndarray]:
    return np.array_split(array, array.size // CHUNK_SAMPLES + 1)


def build_damaged_audio_error(seconds: float) -> InvalidInputError:
    return InvalidInputError(
        _("The recording is damaged or cut short at %(seconds).1f s. Copy or export it again.")
        % {"seconds": seconds}
    )
