"""Format detection and reading of transcript files."""

import re
import unicodedata
from pathlib import Path

from modeling.errors import InvalidInputError
from modeling.messages import _
from modeling.text.decoding import build_encoding_error, decode_text
from modeling.transcripts import chat, subtitles, textgrid, webvtt
from modeling.transcripts.recognizer_tags import remove_recognizer_tags
from modeling.transcripts.transcript import Segment, Transcript

MAX_MEGABYTES = 2
TERMINAL_COLOR = re.compile(r"\x1b\[[\d;]*m")
# A plain-text line that states a diagnosis, a test score, an identity or a file name.
HEADER = re.compile(
    r"\W*(diagnosis|dx|label|group|mmse|moca|hkbc|name|id|(临床)?诊断|标签|组别|姓名|编号)"
    r"( score|[得评总]分|结果)?\s*[:：=\t]"
    r"|(?:[^:：]{1,20}[:：] *)?\S+\.(wav|mp3|m4a|flac|ogg|opus|amr|aac|wma|mp4)$",
    re.IGNORECASE,
)


def _parse_plain_text(text: str) -> Transcript:
    lines = (line.strip() for line in text.splitlines())
    return Transcript(tuple(Segment(line) for line in lines if line and not HEADER.match(line)))


PARSERS = {
    ".cha": chat.parse_chat,
    ".textgrid": textgrid.parse_textgrid,
    ".srt": subtitles.parse_srt,
    ".vtt": webvtt.parse_webvtt,
    ".txt": _parse_plain_text,
}
# Lower case: compare with `path.suffix.lower()`.
SUFFIXES = tuple(PARSERS)


def read_transcript(path: Path, *, encoding: str | None = None) -> Transcript:
    """Return the speech in the file at `path`, without headers and annotations."""
    text = _read_text(path, encoding)
    suffix = _detect_format(text) or path.suffix.lower()
    try:
        transcript = PARSERS[suffix](text)
    except (KeyError, ValueError) as error:
        raise _build_format_error() from error
    if not transcript.segments:
        raise InvalidInputError(_("The transcript contains no speech."))
    return transcript


def parse_text(text: str) -> Transcript:
    """Parse `text` if it is in a transcript format. Otherwise return one segment, or none if it is blank."""
    text = remove_recognizer_tags(text)
    if suffix := _detect_format(text):
        try:
            return PARSERS[suffix]("\n".join(line.rstrip() for line in text.splitlines()))
        except ValueError as error:
            raise _build_format_error() from error
    return Transcript((Segment(text),) if text.strip() else ())


def _read_text(path: Path, encoding: str | None) -> str:
    try:
        if path.stat().st_size > MAX_MEGABYTES * 2**20:
            raise InvalidInputError(_("The transcript is larger than %(size)d MB.") % {"size": MAX_MEGABYTES})
        text = decode_text(path.read_bytes(), encoding)
    except UnicodeDecodeError as error:
        is_binary = b"\0" in error.object
        raise (_build_format_error() if is_binary else build_encoding_error(path.name, encoding)) from error
    except OSError as error:
        raise _build_format_error() from error
    if "\0" in text:
        raise _build_format_error()
    text = unicodedata.normalize("NFC", remove_recognizer_tags(TERMINAL_COLOR.sub("", text)))
    return "\n".join(line.rstrip() for line in text.splitlines())


def _detect_format(text: str) -> str | None:
    """Return the suffix of the format that `text` is in, or None.

    Content takes precedence over the file name: editors append ".txt", and headers must not become speech.
    """
    detectors = {
        ".textgrid": textgrid.is_textgrid,
        ".vtt": webvtt.is_webvtt,
        ".srt": subtitles.is_srt,
        ".cha": chat.is_chat,
    }
    return next((suffix for suffix, is_format in detectors.items() if is_format(text)), None)


def _build_format_error() -> InvalidInputError:
    return InvalidInputError(
        _(
            "The transcript is damaged, or is not CHAT, TextGrid, SRT, VTT or plain text. "
            "Save or export it again."
        )
    )
