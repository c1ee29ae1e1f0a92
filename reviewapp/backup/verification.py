"""Detect stored files that are missing or damaged."""

import re
from dataclasses import dataclass
from pathlib import Path

import av
from safetensors import SafetensorError, safe_open

from modeling.errors import InvalidInputError
from modeling.runs import METADATA_FILE_NAME, read_run
from modeling.storage import hash_file
from reviewapp.models import AuditEvent


@dataclass(frozen=True)
class DamagedFile:
    path: str  # Relative to the data directory.
    fault: str  # "missing", "empty", "corrupt" or "unreadable".


def find_fault(path: Path, expected_sha256: str = "") -> str | None:
    """Return the fault of the file at `path`, or None. Without `expected_sha256`, validate its format."""
    try:
        if not path.stat().st_size:
            return "empty"
        # Always hash the file, so that a read error is reported here instead of aborting the archive.
        sha256 = hash_file(path)
        is_intact = sha256 == expected_sha256 if expected_sha256 else _has_valid_format(path)
    except FileNotFoundError:
        return "missing"
    except OSError:
        return "unreadable"
    return None if is_intact else "corrupt"


def _has_valid_format(path: Path) -> bool:
    try:
        if path.suffix == ".flac":
            return _is_complete_flac(path)
        if path.suffix == ".safetensors":
            safe_open(path, "numpy")
        elif path.name == METADATA_FILE_NAME:
            read_run(path.parent)
    except FileNotFoundError:
        raise
    except av.FFmpegError, SafetensorError, InvalidInputError:
        return False
    return True


def _is_complete_flac(path: Path) -> bool:
    """Return whether every frame passes its CRC and the sample count equals the header's."""
    with av.open(str(path), format="flac") as container:
        stream = container.streams.audio[0]
        stream.codec_context.options = {"err_detect": "crccheck+explode"}
        return sum(frame.samples for frame in container.decode(stream)) == stream.duration


def get_deletable_run_ids() -> set[int]:
    """Return the runs that trained on a withdrawn participant, whose directories an admin may delete."""
    details = AuditEvent.objects.filter(action="participant.erased").values_list("detail", flat=True)
    id_lists = re.findall(r"trained runs: ([\d, ]+)", "\n".join(details))
    return {int(run_id) for id_list in id_lists for run_id in id_list.split(",")}
