"""A parser for TalkBank's CHAT format that preserves the fillers and repetitions that libraries drop."""

import re
from collections.abc import Callable

from modeling.labels import SPELLINGS
from modeling.transcripts.chinese import HAN, normalize_spaces
from modeling.transcripts.speakers import assign_neutral_names
from modeling.transcripts.transcript import Segment, Transcript

SIGNATURE = re.compile(
    r"(?<!\S)@(UTF8|Begin|Participants:|ID:)(?!\S)|^[ \t]*\*[A-Z][A-Z\d_]{1,6}[:：]", re.MULTILINE
)
TIER_SEPARATOR = re.compile(r"\n[ \t]*(?=[*%][^\s:：]+[:：]|@)")
# For text from a spreadsheet cell, whose line breaks may have been removed.
INLINE_TIER_SEPARATOR = re.compile(r"\s(?=[*%][^\s:：]+[:：]|@[A-Z])")
UTTERANCE = re.compile(r"\s*\*([^\s:：]+)[:：](.*)", re.DOTALL)
# Copying from CLAN replaces the U+0015 delimiter with a bullet character, or removes it.
TIME_RANGE = re.compile(r"(?<=[\x15•·_\s])(\d{1,9})_(\d{1,9})(?=-?[\x15•·]|\s|$)")
# In old files, a media link contains the file's name: %snd:"name.wav" 1200 3400, or with underscores.
LEGACY_MEDIA_LINK = re.compile(
    r'[\x15•·]?%(?:snd|mov|pic|txt):\s*"[^"\n]*"(?:[\s_](\d{1,9})[\s_](\d{1,9})-?)?[\x15•·]?'
)
# Speaker codes that reveal the diagnostic group.
GROUP_CODES = {*" ".join(SPELLINGS.values()).split(), "pat", "pwd", "dem", "con", "ctl", "ctr", "患者"}


def _expand_repetition(match: re.Match[str]) -> str:
    return " ".join([match[1] or match[2]] * int(match[3]))


def _format_timed_pause(match: re.Match[str]) -> str:
    return f"({int(match[1] or 0) * 60 + float(match[2]):g} s)"


# Substitutions from CHAT notation to display text, applied in order.
SUBSTITUTIONS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"\x15[^\x15]*\x15|(?<!\S)[•·]?\d+_\d+[•·]?(?!\S)", " "),  # timestamps and media file names
    (r"(?<!\S)#(\d+)_(\d*)(?!\S)", r"(\1.\2)"),  # the old notation of timed pauses
    (r"(?<!\S)#{1,3}(?!\S)", lambda match: f"({'.' * len(match[0])})"),  # and of untimed ones
    (r"(?:<([^<>]+)>|(?<!\S)(\S+)) \[x (\d\d?)\]", _expand_repetition),
    (r"\[/[/?-]*\]", "—"),  # repetition and retracing
    (r"\[[^\[\]]*\]", " "),  # the transcriber's codes and comments
    (r"(?<!\S)\+\.\.[.?]", "…"),  # trailing off
    (r"(?<!\S)\+//?[.?]", "—"),  # interruption
    (r"(?<!\S)\+[^\w\s.?]*", ""),  # utterance linkers
    (r"&[{}]\S+|[⌈⌉⌊⌋]\d?|[<>^ˈˌ⇗↗→↘⇘↑↓≈≋∞°∆∇\x01\x02]", ""),  # overlap and prosody
    (r"(?<!\S)(?:0(?![\d.])\S*|www\b)", ""),  # omitted words and untranscribed material
    (r"(?<=\S)@[\w:+&$]+|\(([^\W\d][\w']*|'\w+)\)", r"\1"),  # special forms and shortenings
    (r"\((?:(\d+):)?(\d+\.\d*)\)", _format_timed_pause),
    (r"\((\.{1,3})\)", lambda match: f"({'…' * len(match[1])})"),
    (r"&=(\S+)", lambda match: f"({match[1].replace(':', ' ')})"),  # events, such as laughter
    (r"(?<=\w):+", ""),  # lengthening
    (r"↫([^↫\s]+)↫", r"\1-"),  # repeated segments
    (r"&\*(\w+)=(\S+)", r"(\1: \2)"),  # another speaker's interposed word
    (r"&\+(\S+)", r"\1-"),  # fragments
    (r"&[-~]?", ""),  # fillers
    (r"\b(?:xxx|yyy)\b", "(?)"),
    (r"(?<=\w)[+_~](?=\w)", " "),  # compounds
    (r"[„‡]", ","),
    (r"(?<!\s)\s+(?=[.,;?!—…])", ""),
    (f"(?<=[{HAN}])[.,?!]", lambda match: "。，？！"[".,?!".index(match[0])]),
]


def is_chat(text: str) -> bool:
    return bool(SIGNATURE.search(text))


def parse_chat(text: str) -> Transcript:
    """Parse the main tiers only. Headers and dependent tiers can contain a diagnosis, a score or a name."""
    text = "\n".join(text.strip().splitlines())
    text = LEGACY_MEDIA_LINK.sub(lambda match: f" \x15{match[1]}_{match[2]}\x15" if match[1] else " ", text)
    tiers = (TIER_SEPARATOR if "\n" in text else INLINE_TIER_SEPARATOR).split(text)
    utterances = [
        (match[1], " ".join(match[2].split())) for tier in tiers if (match := UTTERANCE.match(tier))
    ]
    speaker_names = _map_speaker_codes([code for code, _line in utterances] + re.findall(r"&\*(\w+):", text))
    segments = (_parse_utterance(line, code, speaker_names) for code, line in utterances)
    return Transcript(tuple(segment for segment in segments if segment.text.strip(".?! ")))


def _map_speaker_codes(codes: list[str]) -> dict[str, str]:
    """Map each code to itself, or all of them to neutral names if any reveals the diagnostic group."""
    if any(re.sub(r"[\d_]", "", code).casefold() in GROUP_CODES for code in codes):
        return assign_neutral_names(codes)
    return {code: code for code in codes}


def _parse_utterance(line: str, speaker_code: str, speaker_names: dict[str, str]) -> Segment:
    times = [int(milliseconds) / 1000 for pair in TIME_RANGE.findall(line) for milliseconds in pair]
    line = re.sub(r"&\*(\w+):", lambda match: f"&*{speaker_names[match[1]]}=", line)
    for pattern, replacement in SUBSTITUTIONS:
        line = re.sub(pattern, replacement, line)
    return Segment(
        normalize_spaces(line),
        min(times, default=None),
        max(times, default=None),
        speaker_names[speaker_code],
    )
