"""The directory that contains all stored state."""

import os
import secrets
import stat
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from modeling.storage import open_file_atomically

DEMO_MARKER = "DEMO"


def get_data_directory() -> Path:
    path = os.environ.get("COGREVIEW_DATA_DIR") or user_data_path("cogreview", appauthor=False)
    return Path(path).expanduser().resolve()


def create_data_directory(directory: Path) -> Path:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in ("media", "uploads", "queue", "runs"):
            (directory / name).mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise SystemExit(f"COGREVIEW_DATA_DIR: {error}") from None
    return directory


def restrict_directory_permissions(directory: Path) -> None:
    """Remove group and world access from an existing `directory`."""
    mode = directory.stat().st_mode
    # A sticky directory, such as /tmp, is shared by design. `check --deploy` reports it.
    if mode & 0o077 and not mode & stat.S_ISVTX:
        with suppress(OSError):
            directory.chmod(0o700)


def switch_to_demo() -> None:
    directory = create_data_directory(create_data_directory(get_data_directory()) / "demo")
    (directory / DEMO_MARKER).touch()
    os.environ["COGREVIEW_DATA_DIR"] = str(directory)


def load_secret_key(directory: Path) -> str:
    path = directory / "secret_key"
    if not path.exists():
        with open_file_atomically(path) as file:
            Path(file.name).chmod(0o600)
            file.write(secrets.token_urlsafe(50).encode())
    return path.read_text()
