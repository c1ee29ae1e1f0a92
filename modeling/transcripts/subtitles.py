"""A parser for SubRip (SRT) subtitles."""

import html
import re

import srt

from modeling.transcripts.transcript import Segment, Transcript

SIGNATURE = re.compile(r"^[ \t]*\d+:\d+:\d+\S* *--> *\d", re.MULTILINE)
STYLE_TAG = re.compile(r"</?(?:[bius]|font)\b[^<>]*>|\{\\[^{}]*\}", re.IGNORECASE)
# The srt library parses the ",5" of "00:00:01,5" as 5 ms instead of 500 ms.
SHORT_FRACTION = re.compile(r"(?<=:\d\d:\d\d[,.])\d\d?\b")


def is_srt(text: str) -> bool:
    return bool(SIGNATURE.search(text))


def parse_srt(text: str) -> Transcript:
    """Return one segment per non-empty cue. Raise ValueError if `text` is not valid SRT."""
    # The library's regex backtracks for minutes on thousands of consecutive digits or blank lines.
    if re.search(r"\d{30}", text):
        raise ValueError("text contains 30 or more consecutive digits")
    text = re.sub(r"\s{30,}", "\n\n", text)
    text = SHORT_FRACTION.sub(lambda match: match[0].ljust(3, "0"), text)
    try:
        cues = sorted(srt.parse(text), key=lambda cue: cue.start)
    except (srt.SRTParseError, OverflowError) as error:
        raise ValueError("text is not valid SRT") from error
    # The library appends a cue with malformed timestamps to the content of the previous cue.
    if any("-->" in cue.content or cue.end < cue.start for cue in cues):
        raise ValueError("a cue has malformed timestamps, or ends before it starts")
    return Transcript(
        tuple(
            Segment(content, cue.start.total_seconds(), cue.end.total_seconds())
            for cue in cues
            if (content := " ".join(html.unescape(STYLE_TAG.sub("", cue.content)).split()))
        )
    )
