"""Transcribe a recording of any length with a Whisper model."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np

from modeling.audio.waveform import SAMPLE_RATE
from modeling.errors import InvalidInputError
from modeling.messages import _
from modeling.neural.asr_engine import Hypothesis, WhisperEngine, Word
from modeling.neural.speech_spans import (
    Span,
    find_speech,
    normalize_gain,
    pack_windows,
    split_window,
    sum_durations,
)
from modeling.transcripts import Segment, Transcript, convert_to_simplified

BATCH_SIZE = 8
# A failed window up to this length is not split, because its halves would lack context.
MIN_SPLIT_SECONDS = 4.0
# A longer interval of speech without a word indicates that Whisper skipped text.
MAX_GAP_SECONDS = 2.0
# Spans start with padding, so a word ends at least this long after the start of its span.
MIN_WORD_END_SECONDS = 0.25
# The words of a repetition loop align to one timestamp, so they are shorter than this.
MIN_WORD_SECONDS = 0.03
MAX_SHORT_WORDS = 6
LOOP_PATTERN = re.compile(r"(.{1,40}?)\1{3,}.{0,40}$")
MAX_SEGMENT_SECONDS = 10.0


class Recogniser:
    def __init__(self, model: str) -> None:
        """`model` is a hub name or a directory."""
        self.engine = WhisperEngine(model)

    def transcribe(self, samples: np.ndarray, language: str) -> Transcript:
        """Transcribe the 16 kHz mono `samples`. The transcript is empty if they contain no speech."""
        if language not in self.engine.model.supported_languages:
            raise InvalidInputError(
                _("This model cannot transcribe the language “%(code)s”.") % {"code": language}
            )
        if not samples.any():
            return Transcript()
        samples = normalize_gain(samples)
        words = self._transcribe_spans(samples, language)
        return Transcript(
            tuple(segment for span in sorted(words) for segment in _split_segments(span, words[span]))
        )

    def _transcribe_spans(self, samples: np.ndarray, language: str) -> dict[Span, list[Word]]:
        """Return the words of each speech span. Spans with a loop or a gap are retried in smaller windows."""
        results: dict[Span, list[Word]] = {}
        queue = pack_windows(find_speech(samples))
        while queue:
            batch, queue = queue[:BATCH_SIZE], queue[BATCH_SIZE:]
            waveforms = [
                np.concatenate([samples[span.start : span.end] for span in window]) for window in batch
            ]
            for window, hypothesis in zip(
                batch, self.engine.transcribe_windows(waveforms, language), strict=True
            ):
                has_loop = _has_loop(hypothesis)
                words_by_span = _group_by_span(window, [] if hypothesis.is_silent else hypothesis.words)
                failed_spans = [span for span in window if has_loop or _has_gap(span, words_by_span[span])]
                if failed_spans == window and sum_durations(window) > MIN_SPLIT_SECONDS:
                    queue += split_window(window, samples)
                elif failed_spans and failed_spans != window:
                    queue.append(failed_spans)
                    results |= {span: words_by_span[span] for span in window if span not in failed_spans}
                else:
                    results |= {
                        span: _truncate_loop(words) if has_loop else words
                        for span, words in words_by_span.items()
                    }
        return results


def _group_by_span(window: list[Span], words: list[Word]) -> dict[Span, list[Word]]:
    """Assign `words` to the spans of `window`, with timestamps relative to each span's start."""
    starts = [0.0, *accumulate(span.seconds for span in window[:-1])]
    words_by_span: dict[Span, list[Word]] = {span: [] for span in window}
    for word in words:
        index = max(0, bisect_left(starts, word.end - MIN_WORD_END_SECONDS) - 1)
        words_by_span[window[index]].append(
            Word(word.text, min(word.end - starts[index], window[index].seconds))
        )
    return words_by_span


def _has_gap(span: Span, words: list[Word]) -> bool:
    times = [0, *(word.end for word in words), span.seconds]
    return not words or any(current - previous > MAX_GAP_SECONDS for previous, current in pairwise(times))


def _has_loop(hypothesis: Hypothesis) -> bool:
    short_word_count = sum(
        current.end - previous.end < MIN_WORD_SECONDS for previous, current in pairwise(hypothesis.words)
    )
    return hypothesis.is_truncated or short_word_count > MAX_SHORT_WORDS


def _truncate_loop(words: list[Word]) -> list[Word]:
    """Replace a trailing loop with three repetitions and an ellipsis, since the true count is unknown."""
    text = LOOP_PATTERN.sub(r"\1\1\1…", "".join(word.text for word in words))
    return [Word(text, last.end) for last in words[-1:]]


def _split_segments(span: Span, words: list[Word]) -> Iterator[Segment]:
    """Split at sentence ends, also at commas after half of MAX_SEGMENT_SECONDS, and anywhere after it."""
    offset, start, text = span.start / SAMPLE_RATE, 0.0, ""
    for count, word in enumerate(words, 1):
        text += word.text
        end = span.seconds if count == len(words) else word.end
        duration, remaining = end - start, span.seconds - end
        at_boundary = text.endswith(
            tuple(".?!。？！" if duration < MAX_SEGMENT_SECONDS / 2 else ".?!。？！,，、")
        )
        if count == len(words) or (
            min(duration, remaining) > 1 and (at_boundary or duration > MAX_SEGMENT_SECONDS)
        ):
            yield Segment(
                convert_to_simplified(text.strip()), round(offset + start, 2), round(offset + end, 2)
            )
            start, text = end, ""
