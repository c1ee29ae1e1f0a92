"""Speech recognition through an OpenAI-compatible transcription endpoint."""

from __future__ import annotations

import math
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modeling.llm.errors import InvalidResponseError, MalformedResponseError
from modeling.messages import _
from modeling.normalization import remove_nul
from modeling.transcripts import Segment, Transcript, convert_to_simplified
from modeling.transcripts.recognizer_tags import remove_recognizer_tags

if TYPE_CHECKING:  # importing openai would slow the startup of the web process and of every command
    from modeling.llm.client import Client


def transcribe_audio(
    client: Client, audio_path: Path, language: str, *, allowed_hosts: Collection[str]
) -> tuple[Transcript, str]:
    """Return the transcript and the model's name. A response without timestamps gives one untimed segment."""
    # The endpoint accepts "zh" but rejects "zh-CN".
    language_code = language.lower().replace("_", "-").partition("-")[0]
    body = client.request_transcription(audio_path, language_code, allowed_hosts=allowed_hosts)
    try:
        segments = [_parse_segment(fields, language_code) for fields in body.get("segments") or [body]]
    except (AttributeError, LookupError, TypeError):
        raise MalformedResponseError(client.service.host, "segments") from None
    if not (nonempty_segments := tuple(segment for segment in segments if segment.text)):
        raise InvalidResponseError(_("The response from %(host)s is empty.") % {"host": client.service.host})
    return Transcript(nonempty_segments), str(body.get("model") or client.service.model)


def _parse_segment(fields: dict[str, Any], language_code: str) -> Segment:
    text = " ".join(remove_recognizer_tags(remove_nul(fields["text"])).split())
    start, end, speaker = fields.get("start"), fields.get("end"), fields.get("speaker")
    if not (isinstance(start, int | float) and isinstance(end, int | float) and 0 <= start <= end < math.inf):
        start = end = None
    return Segment(
        text=convert_to_simplified(text) if language_code == "zh" else text,
        start=start,
        end=end,
        speaker="" if speaker is None else str(speaker),
    )
