"""Storage of uploaded files in UPLOADS_DIR, from the request until their import."""

import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import FileUploadHandler
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from reviewapp.core.paths import resolve_within

MAX_AGE_SECONDS = 24 * 3600


class LazyUploadedFile(UploadedFile):
    """An upload that is opened on first read, because a corpus can exceed the limit of open files."""

    _file: Any

    def __init__(self, path: Path, **details: Any) -> None:
        self.path = path
        super().__init__(**details)

    @property
    def file(self) -> Any:
        self._file = self._file or self.path.open("rb")
        return self._file

    @file.setter
    def file(self, value: Any) -> None:
        self._file = value

    def close(self) -> None:
        if self._file:
            self._file.close()
        self.path.unlink(missing_ok=True)


class LazyFileUploadHandler(FileUploadHandler):
    def new_file(self, *args: Any, **kwargs: Any) -> None:
        super().new_file(*args, **kwargs)
        self.partial_file = tempfile.NamedTemporaryFile(dir=settings.UPLOADS_DIR, delete=False)  # noqa: SIM115

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        with self._delete_on_failure():
            self.partial_file.write(raw_data)

    def file_complete(self, file_size: int) -> LazyUploadedFile:
        with self._delete_on_failure():
            self.partial_file.close()
        return LazyUploadedFile(Path(self.partial_file.name), name=self.file_name, size=file_size)

    @contextmanager
    def _delete_on_failure(self) -> Iterator[None]:
        """Delete the partial file after an OSError, to free space on a full disk."""
        try:
            yield
        except OSError:
            with suppress(OSError):
                self.partial_file.close()
            Path(self.partial_file.name).unlink()
            raise


def create_upload_directory() -> str:
    """Create a directory in UPLOADS_DIR and return its name."""
    return get_upload_directory(uuid.uuid4().hex).name


def get_upload_directory(name: str) -> Path:
    directory = settings.UPLOADS_DIR / name
    directory.mkdir(exist_ok=True)
    return directory


def move_uploads(files: Sequence[LazyUploadedFile], paths: Sequence[str], directory: Path) -> list[Path]:
    """Move each of `files` to its relative path under `directory`, and return the absolute paths."""
    moved_paths = []
    for file, name in zip(files, paths, strict=True):
        try:
            target = resolve_within(directory, name)
            if target.exists():
                raise FileExistsError
            target.parent.mkdir(parents=True, exist_ok=True)
            moved_paths.append(file.path.rename(target))
        except FileExistsError:
            raise InvalidInputError(_("Two of the files are named %(name)s.") % {"name": name}) from None
        except OSError, ValueError:
            raise InvalidInputError(
                _("A file cannot be stored under the name %(name)s.") % {"name": name[:200]}
            ) from None
    return moved_paths


def delete_abandoned_uploads() -> None:
    for path in settings.UPLOADS_DIR.iterdir():
        if path.stat().st_mtime < time.time() - MAX_AGE_SECONDS:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
