"""Audio encoding for requests: full length, within the size limit, and without file names or metadata."""

import io
import wave
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import av
import numpy as np

from modeling.audio.waveform import SAMPLE_RATE, decode
from modeling.errors import UserFacingError
from modeling.llm.errors import RequestError
from modeling.messages import _

WAV_BIT_RATE = SAMPLE_RATE * 16
# In order of preference. At lower rates, compression artefacts could be mistaken for speech impairment.
BIT_RATES = (WAV_BIT_RATE, 64_000, 48_000, 32_000, 24_000)
# Allows for a WAV header, or for the frames that an MP3 encoder adds at both ends.
PADDING_SECONDS = 0.2


@dataclass(frozen=True, repr=False)
class AudioClip:
    data: bytes
    format: Literal["wav", "mp3"]


def encode_clips(paths: Sequence[Path], max_bytes: int) -> list[AudioClip]:
    """Encode `paths` at the highest bit rate at which their total size fits in `max_bytes`.

    All clips share one bit rate, so that audio quality does not correlate with class.
    """
    try:
        waveforms = [np.rint(decode(path) * 32768).clip(-32768, 32767).astype("<i2") for path in paths]
    except UserFacingError as error:
        raise RequestError(str(error)) from error
    seconds = sum(len(waveform) / SAMPLE_RATE + PADDING_SECONDS for waveform in waveforms)
    for bit_rate in BIT_RATES:
        if seconds * bit_rate / 8 <= max_bytes:
            return [
                _encode_wav(waveform) if bit_rate == WAV_BIT_RATE else _encode_mp3(waveform, bit_rate)
                for waveform in waveforms
            ]
    raise RequestError(
        _("The audio is %(minutes).1f minutes long. The limit for one request is %(limit).1f minutes.")
        % {"minutes": seconds / 60, "limit": max(max_bytes, 0) * 8 / BIT_RATES[-1] / 60}
    )


def generate_test_tone() -> AudioClip:
    """Return 2 seconds of a 440 Hz sine wave, for testing a service without patient data."""
    phase = np.arange(2 * SAMPLE_RATE) * 2 * np.pi * 440 / SAMPLE_RATE
    return _encode_wav((np.sin(phase) * 8000).astype("<i2"))


def _encode_wav(waveform: np.ndarray) -> AudioClip:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, len(waveform), "NONE", ""))
        file.writeframes(waveform.tobytes())
    return AudioClip(buffer.getvalue(), "wav")


def _encode_mp3(waveform: np.ndarray, bit_rate: int) -> AudioClip:
    frame = av.AudioFrame.from_ndarray(waveform[None], format="s16p", layout="mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp3", container_options={"id3v2_version": "0", "write_xing": "0"}) as file:
        stream = file.add_stream("mp3", SAMPLE_RATE, layout="mono", format="s16p", bit_rate=bit_rate)
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return AudioClip(buffer.getvalue(), "mp3")
