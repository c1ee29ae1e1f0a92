import re
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from modeling import transcripts
from modeling.errors import InvalidInputError
from reviewapp.core.web.widgets import Textarea
from reviewapp.models import Transcript

# [12.30-15.00 PAR] text. The timestamps and the speaker are optional. A space precedes the speaker.
SEGMENT_PATTERN = re.compile(r"\[(?:(\d+(?:\.\d+)?)-(\d+(?:\.\d+)?))?(?: ([^\]]+))?\] ?(.*)")


class TranscribeForm(forms.Form):
    model = forms.CharField(
        label=_("Whisper model"),
        initial=transcripts.DEFAULT_MODEL,
        required=False,
        max_length=500,
        help_text=_("A model name or directory. Without a GPU, openai/whisper-small is much faster."),
    )


class TranscriptForm(forms.Form):
    text = forms.CharField(
        label=_("Transcript"),
        required=False,
        max_length=200_000,
        widget=Textarea(16),
        help_text=_(
            "A phrase on each line. The brackets hold its seconds and its speaker. Keep fillers and "
            "repetitions."
        ),
    )
    upload = forms.FileField(label=_("Or replace it with a CHAT, TextGrid, SRT or text file"), required=False)

    def parse_transcript(self) -> tuple[transcripts.Transcript, str]:
        """Return the submitted transcript and its origin."""
        if upload := self.cleaned_data["upload"]:
            # read_transcript selects the parser by the file extension.
            path = upload.path.with_suffix("." + upload.name.rpartition(".")[2][:10])
            upload.path = upload.path.rename(path)
            return transcripts.read_transcript(upload.path), Transcript.Origin.IMPORTED
        transcript = transcripts.parse_text(self.cleaned_data["text"])
        if transcript.text == self.cleaned_data["text"]:  # Plain text, not a file format.
            lines = filter(None, map(str.strip, transcript.text.splitlines()))
            transcript = transcripts.Transcript(tuple(map(_parse_segment, lines)))
        return transcript, Transcript.Origin.CORRECTED


def format_segment(text: str, start: float | None, end: float | None, speaker: str) -> str:
    """Return a line that matches SEGMENT_PATTERN, or `text` alone if there is no timestamp or speaker."""
    prefix = ("" if start is None else f"{start:.2f}-{end:.2f}") + (speaker and f" {speaker}")
    return f"[{prefix}] {text}" if prefix else text


def _parse_segment(line: str) -> transcripts.Segment:
    match: Any = SEGMENT_PATTERN.fullmatch(line)
    if not match:
        return transcripts.Segment(line)
    start, end = (None if seconds is None else float(seconds) for seconds in match.group(1, 2))
    if (start or 0) > (end or 0):
        raise InvalidInputError(_("A phrase ends before it starts: %(line)s") % {"line": line[:50]})
    return transcripts.Segment(match[4], start, end, match[3] or "")
