"""The transcript data model, and parsers for transcript files."""

from modeling.transcripts.chinese import convert_to_simplified
from modeling.transcripts.files import SUFFIXES, parse_text, read_transcript
from modeling.transcripts.transcript import Segment, Transcript

__all__ = [
    "DEFAULT_MODEL",
    "SUFFIXES",
    "Segment",
    "Transcript",
    "convert_to_simplified",
    "parse_text",
    "read_transcript",
]

# The encoder of large-v3, which the paper used, with 4 decoder layers instead of 32.
DEFAULT_MODEL = "openai/whisper-large-v3-turbo"
