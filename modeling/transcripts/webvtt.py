"""A parser for WebVTT subtitles, and for the timed lines that Whisper prints."""

import html
import re
from dataclasses import replace

from modeling.transcripts.speakers import assign_neutral_names
from modeling.transcripts.transcript import Segment, Transcript

TIMESTAMP = r"((?:\d{1,4}:)?\d\d:\d\d\.\d{3})"
TIMING = re.compile(rf"{TIMESTAMP} +--> +{TIMESTAMP}(?:\s.*)?")
TIMED_LINE = re.compile(rf"^\[{TIMESTAMP} +--?> +{TIMESTAMP}\] *", re.MULTILINE)
SIGNATURE = re.compile(r"\A\s*WEBVTT\b|^\d\d:\d\d\.\d{3} +--> ", re.MULTILINE)
VOICE_TAG = re.compile(r"<v(?:\.[^\s<>]*)?\s+([^<>]*+)>")
# Ruby text is a pronunciation guide, not speech.
MARKUP = re.compile(r"<rt>[^<>]*|<[^<>]*>")


def is_webvtt(text: str) -> bool:
    return bool(SIGNATURE.search(text) or TIMED_LINE.search(text))


def parse_webvtt(text: str) -> Transcript:
    """Return a segment per cue and voice. Raise ValueError if a cue is malformed."""
    if has_timed_lines := bool(TIMED_LINE.search(text)):
        text = TIMED_LINE.sub(r"\n\1 --> \2\n", text)
    segments = []
    for index, block in enumerate(re.split(r"\n{2,}", text.strip())):
        if "-->" in block:
            segments += _parse_cue(block)
        elif not (index == 0 or has_timed_lines or re.match(r"(NOTE|STYLE|REGION)\b", block)):
            raise ValueError("a block is neither a cue nor a comment")
    segments.sort(key=lambda segment: segment.start or 0)
    names = assign_neutral_names(segment.speaker for segment in segments if segment.speaker)
    return Transcript(tuple(replace(segment, speaker=names.get(segment.speaker, "")) for segment in segments))


def _parse_cue(block: str) -> list[Segment]:
    lines = block.splitlines()
    # A cue's identifier precedes its timing line.
    index = next(index for index, line in enumerate(lines) if "-->" in line)
    timing, payload = TIMING.fullmatch(lines[index].strip()), " ".join(lines[index + 1 :])
    if not timing or "-->" in payload:
        raise ValueError("a cue has malformed timestamps, or no blank line before it")
    start, end = map(_parse_timestamp, timing.groups())
    if end < start:
        raise ValueError("a cue ends before it starts")
    parts = ["", *VOICE_TAG.split(payload)]
    return [
        Segment(content, start, end, speaker.strip())
        for speaker, markup in zip(parts[::2], parts[1::2], strict=True)
        if (content := " ".join(html.unescape(MARKUP.sub("", markup)).split()))
    ]


def _parse_timestamp(text: str) -> float:
    return sum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))
