"""Detection of truncated audio files, which FFmpeg decodes without an error."""

from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

# Some writers miscount a WAV's size by about one header. This is an eighth of a second at telephone quality.
WAV_TOLERANCE_BYTES = 1000
# A writer that cannot seek back leaves the size near zero or near a 32-bit limit.
WAV_VALID_SIZES = range(100, 0x7FFF0000)
OGG_MAX_PAGE_BYTES = 65_307
WEBM_SEGMENT_AND_CLUSTER = (bytes.fromhex("18538067"), bytes.fromhex("1f43b675"))


def is_truncated(path: Path, container: InputContainer, track_index: int, decoded_seconds: float) -> bool:
    name = container.format.name.partition(",")[0]
    if name == "wav":
        return _is_wav_truncated(path)
    # Browsers and other live recorders declare no duration, so check the container's structure.
    check = {"ogg": _is_ogg_truncated, "matroska": _is_webm_truncated, "mov": _is_mp4_truncated}.get(name)
    if check and check(path):
        return True
    # Allow for drift between a phone's system clock and its audio clock.
    return decoded_seconds < 0.995 * _get_declared_seconds(container, track_index)


def _get_declared_seconds(container: InputContainer, track_index: int) -> float:
    """Return the duration in the header, or 0 if FFmpeg only estimated it from the bit rate."""
    stream, name = container.streams.audio[track_index], container.format.name
    # The header that gives an MP3's length also gives its encoder delay.
    if name in ("aac", "ac3", "amr", "dss") or (name == "mp3" and not stream.start_time):
        return 0
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if container.duration and len(container.streams) == 1:
        return (container.duration - (container.start_time or 0)) / av.time_base
    return 0


def _is_wav_truncated(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(8)
        declared_size = int.from_bytes(header[4:], "little")
        if not header.startswith(b"RIFF") or declared_size not in WAV_VALID_SIZES:
            return False
        # A recorder that loses power leaves samples after the size that it last wrote to the header.
        file.seek(len(header) + declared_size)
        trailing_data = file.read(16 * WAV_TOLERANCE_BYTES).strip(b"\0\xff")
    if len(trailing_data) > WAV_TOLERANCE_BYTES and not trailing_data.lower().startswith(
        (b"id3", b"list", b"apetag")
    ):
        return True
    return path.stat().st_size < declared_size - WAV_TOLERANCE_BYTES


def _is_ogg_truncated(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - OGG_MAX_PAGE_BYTES))
        page = b"OggS" + file.read().rpartition(b"OggS")[2]
    # A page's header ends with the number of its segments, and their sizes follow.
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _is_webm_truncated(path: Path) -> bool:
    """Return whether the last element runs past the end of the file."""
    with path.open("rb") as file:
        while (name := _read_ebml_integer(file)) and (size := _read_ebml_integer(file)):
            # These two can have an unknown size, so descend into them.
            if name not in WEBM_SEGMENT_AND_CLUSTER:
                file.seek(int.from_bytes(size) - (1 << 7 * len(size)), 1)
        return file.tell() > path.stat().st_size


def _read_ebml_integer(file: BinaryIO) -> bytes:
    """Read an EBML variable-length integer, which has one more byte for each leading zero bit."""
    first = file.read(1).strip(b"\0")
    return first and first + file.read(8 - first[0].bit_length())


def _is_mp4_truncated(path: Path) -> bool:
    """Return whether a fragment is incomplete. An MP4 without fragments declares its duration."""
    is_fragmented = False
    with path.open("rb") as file:
        while header := file.read(8):
            size, name = int.from_bytes(header[:4]), header[4:]
            if not name.isalnum():
                return is_fragmented
            if size < len(header):
                return False
            is_fragmented |= name == b"moof"
            file.seek(size - len(header), 1)
        return is_fragmented and file.tell() > path.stat().st_size
