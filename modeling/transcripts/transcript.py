"""The transcript data model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Segment:
    """One phrase. `start` and `end` are in seconds from the start of the recording."""

    text: str
    start: float | None = None
    end: float | None = None
    speaker: str = ""


@dataclass(frozen=True)
class Transcript:
    segments: tuple[Segment, ...] = ()

    @property
    def text(self) -> str:
        """One line per segment, prefixed with the speaker's name if there are several speakers."""
        has_several_speakers = len({segment.speaker for segment in self.segments}) > 1
        return "\n".join(
            f"{segment.speaker}: {segment.text}" if has_several_speakers and segment.speaker else segment.text
            for segment in self.segments
        )
