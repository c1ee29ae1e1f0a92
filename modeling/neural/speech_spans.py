"""Detect speech spans, and pack them into Whisper's 30-second windows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from faster_whisper.vad import VadOptions, get_speech_timestamps

from modeling.audio.waveform import SAMPLE_RATE

WINDOW_SECONDS = 30
# The threshold is below the default of 0.5, because elderly speakers are often quiet.
VAD_OPTIONS = VadOptions(
    threshold=0.35, min_silence_duration_ms=250, speech_pad_ms=200, max_speech_duration_s=28
)
MAX_GAIN = 100


@dataclass(frozen=True, order=True)
class Span:
    """An interval of speech between pauses, in sample indices."""

    start: int
    end: int

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / SAMPLE_RATE


def normalize_gain(samples: np.ndarray) -> np.ndarray:
    """Amplify a quiet recording so that VAD detects its speech. The peak estimate ignores clicks."""
    peak = float(np.quantile(np.abs(samples), 0.999))
    gain = max(1, 0.3 / max(peak, 0.3 / MAX_GAIN))
    return (samples * gain).clip(-1, 1).astype(np.float32, copy=False)


def find_speech(samples: np.ndarray) -> list[Span]:
    return [
        Span(interval["start"], interval["end"]) for interval in get_speech_timestamps(samples, VAD_OPTIONS)
    ]


def pack_windows(spans: Iterable[Span]) -> list[list[Span]]:
    """Group `spans` into windows without pauses: Whisper hallucinates in silence, and pads each window."""
    windows: list[list[Span]] = []
    for span in spans:
        if windows and sum_durations([*windows[-1], span]) <= WINDOW_SECONDS:
            windows[-1].append(span)
        else:
            windows.append([span])
    return windows


def split_window(window: list[Span], samples: np.ndarray) -> list[list[Span]]:
    """Split `window` between spans, or split a single span at the quietest 0.1 s of its middle third."""
    if len(window) > 1:
        return [window[: len(window) // 2], window[len(window) // 2 :]]
    span, step = window[0], SAMPLE_RATE // 10
    third = (span.end - span.start) // 3
    candidates = range(span.start + third, span.end - third, step)
    split_index = min(
        candidates, key=lambda index: np.abs(samples[index - step // 2 : index + step // 2]).sum()
    )
    return [[Span(span.start, split_index)], [Span(split_index, span.end)]]


def sum_durations(window: list[Span]) -> float:
    return sum(span.seconds for span in window)
