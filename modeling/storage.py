"""Atomic file writes and file hashing."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def open_file_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block succeeds. `path.parent` must exist.

    After a crash or a power failure, `path` has either its previous content or the complete new content.
    """
    # The name is unique because two workers may write the same cache file concurrently.
    temporary_path = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
        sync_directory(path.parent)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_file_atomically(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically, creating missing parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_file_atomically(path) as file:
        file.write(content)


def copy_file_atomically(source: Path, destination: Path) -> None:
    """Copy `source` to `destination` atomically, creating missing parent directories."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as source_file, open_file_atomically(destination) as destination_file:
        shutil.copyfileobj(source_file, destination_file)


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to disk. `fsync` on a file does not persist its name."""
    if os.name == "posix":  # Windows cannot open a directory.
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
