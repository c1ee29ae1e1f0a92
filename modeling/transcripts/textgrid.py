"""A parser for Praat's long and short TextGrid formats. Unlike praatio, it rejects a truncated file."""

import re
from collections.abc import Iterator
from dataclasses import replace

from modeling.transcripts.chinese import normalize_spaces
from modeling.transcripts.speakers import assign_neutral_names
from modeling.transcripts.tiers import Tier, TierLevel, build_tier, select_speech_tiers
from modeling.transcripts.transcript import Segment, Transcript

# Both formats are a sequence of quoted strings and standalone numbers. Praat ignores all other text.
TOKEN = re.compile(r'"((?:[^"]|"")*+)"|(?<![^\s=])(-?\d[\d.]*(?:[eE][-+]?\d+)?)(?!\S)')
SILENCE_LABEL = re.compile(
    r"[<\[{(]?(sil|sp|silence|silent|pause|eps|p:|#|_|停顿|静音)?[>\]})]?", re.IGNORECASE
)
MIN_PAUSE_SECONDS = 0.3
MAX_PHRASE_SECONDS = 10.0


def is_textgrid(text: str) -> bool:
    return bool(re.match(r'\s*File type\s*=\s*"ooTextFile', text))


def parse_textgrid(text: str) -> Transcript:
    """Return the phrases in time order. Raise ValueError unless `text` is a complete TextGrid."""
    try:
        tiers = select_speech_tiers(_parse_interval_tiers(text))
    except StopIteration as error:
        raise ValueError("the TextGrid has fewer values than its headers declare") from error
    segments = [
        segment
        for tier in tiers
        for segment in (tier.intervals if tier.level is TierLevel.PHRASE else _merge_words(tier.intervals))
    ]
    segments.sort(key=lambda segment: segment.start or 0)
    names = assign_neutral_names(segment.speaker for segment in segments)
    return Transcript(
        tuple(
            replace(segment, speaker=names[segment.speaker] if len(names) > 1 else "") for segment in segments
        )
    )


def _parse_interval_tiers(text: str) -> list[Tier]:
    tokens = (number or string.replace('""', '"') for string, number in TOKEN.findall(text))
    _file_type, object_class, _start, _end, tier_count = _read_tokens(tokens, 5)
    if object_class != "TextGrid":
        raise ValueError('the object class is not "TextGrid"')
    tiers = []
    for _tier_index in range(int(tier_count)):
        tier_class, name, _start, _end, row_count = _read_tokens(tokens, 5)
        rows = [
            _read_tokens(tokens, 3 if tier_class == "IntervalTier" else 2) for _row in range(int(row_count))
        ]
        if tier_class == "IntervalTier":
            intervals = [(" ".join(label.split()), float(start), float(end)) for start, end, label in rows]
            tiers.append(build_tier(name, [row for row in intervals if not SILENCE_LABEL.fullmatch(row[0])]))
    return tiers


def _read_tokens(tokens: Iterator[str], count: int) -> list[str]:
    return [next(tokens) for _index in range(count)]


def _merge_words(words: list[Segment]) -> list[Segment]:
    """Merge words into phrases, split at a pause, a sentence end, a speaker change or the length limit."""
    phrases = words[:1]
    for word in words[1:]:
        phrase = phrases[-1]
        if (
            (word.start or 0) - (phrase.end or 0) >= MIN_PAUSE_SECONDS
            or (word.end or 0) - (phrase.start or 0) > MAX_PHRASE_SECONDS
            or phrase.text[-1] in ".?!。？！"
            or phrase.speaker != word.speaker
        ):
            phrases.append(word)
        else:
            phrases[-1] = replace(phrase, text=normalize_spaces(f"{phrase.text} {word.text}"), end=word.end)
    return phrases
