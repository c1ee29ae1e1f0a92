"""Locate and download pretrained models, on online and offline machines."""

import contextlib
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from modeling.errors import ConfigurationError
from modeling.messages import _

if TYPE_CHECKING:
    from huggingface_hub import HfApi

# Not *.safetensors: some repositories duplicate the weights as fp32 or "consolidated" files.
PATTERNS = ("*.json", "*.txt", "*.model", "*.tiktoken", "*.jinja", "model.safetensors", "model-*.safetensors")
# This file exists in a model's directory until its download completes.
INCOMPLETE_MARKER = "DOWNLOAD_UNFINISHED"
TIMEOUT_SECONDS = 4.0


def locate_model(name: str, patterns: Sequence[str] = PATTERNS) -> Path:
    """Return the directory of model `name`, downloading it to the hub cache if there is no local copy."""
    if directory := find_local_model(name, patterns):
        return directory
    require_model(name, patterns)
    return _download_snapshot(name, patterns)


def get_models_directory() -> Path:
    return Path(os.environ.get("COGREVIEW_MODELS_DIR", ""))


def require_model(name: str, patterns: Sequence[str] = PATTERNS) -> None:
    """Raise ConfigurationError if model `name` is neither stored locally nor downloadable."""
    if not is_model_available(name, patterns):
        raise ConfigurationError(
            _(
                "The model %(name)s is needed, but it is not on this machine and cannot be downloaded. "
                "On a connected machine, run “cogreview download_models FOLDER --model %(name)s”, "
                "then copy the contents of FOLDER into this machine's models folder."
            )
            % {"name": name}
        )


def is_model_available(name: str, patterns: Sequence[str] = PATTERNS) -> bool:
    """Return whether model `name` is stored locally or exists on the hub. Downloads no files."""
    return find_local_model(name, patterns) is not None or _is_on_hub(name)


def download_model(name: str, output_directory: Path, patterns: Sequence[str] = PATTERNS) -> Path:
    """Download to `output_directory/name` as regular files, which can be copied to another machine."""
    if not _is_on_hub(name):
        raise ConfigurationError(
            _("The model %(name)s cannot be downloaded. Check its name and the network connection.")
            % {"name": name}
        )
    directory = output_directory / name
    directory.mkdir(parents=True, exist_ok=True)
    (directory / INCOMPLETE_MARKER).touch()
    _download_snapshot(name, patterns, directory)
    # If the connection drops early, the client returns the incomplete directory without raising.
    if not _is_on_hub(name):
        raise _create_download_error(name, _("the connection was lost"))
    (directory / INCOMPLETE_MARKER).unlink()
    return directory


def find_local_model(name: str, patterns: Sequence[str]) -> Path | None:
    """Return the first complete copy: at the path `name`, in the models directory or in the hub cache."""
    for path in (Path(name), get_models_directory() / name):
        if name and path.is_dir() and any(path.iterdir()) and not (path / INCOMPLETE_MARKER).exists():
            return path

    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    with contextlib.suppress(CachedRepoTreeNotFoundError, OSError, ValueError):
        # Without the cached file listing, the client treats a partial snapshot as complete.
        get_cached_repo_tree(name)
        return Path(
            _create_client().snapshot_download(name, allow_patterns=list(patterns), local_files_only=True)
        )
    return None


def _is_on_hub(name: str) -> bool:
    """Return whether the hub confirms within TIMEOUT_SECONDS that model `name` exists."""
    client, responses = _create_client(), []

    def fetch_model_info() -> None:
        # Offline mode, a proxy, an invalid name and a missing model each raise a different exception.
        with contextlib.suppress(Exception):
            responses.append(client.model_info(name, timeout=TIMEOUT_SECONDS))

    # The client's timeout does not cover a DNS query that a firewall drops.
    thread = threading.Thread(target=fetch_model_info, daemon=True)
    thread.start()
    thread.join(TIMEOUT_SECONDS)
    return bool(responses)


def _download_snapshot(name: str, patterns: Sequence[str], directory: Path | None = None) -> Path:
    try:
        return Path(
            _create_client().snapshot_download(name, allow_patterns=list(patterns), local_dir=directory)
        )
    except Exception as error:  # The exceptions of the client's transports share no base class.
        raise _create_download_error(name, str(error)) from error


def _create_download_error(name: str, cause: str) -> ConfigurationError:
    return ConfigurationError(
        _("The download of the model %(name)s stopped: %(cause)s. Try again to resume it.")
        % {"name": name, "cause": cause.rstrip(".")}
    )


def _create_client() -> "HfApi":
    from huggingface_hub import HfApi

    # `modeling/__init__.py` disables telemetry, but too late for a script that imports transformers
    # first. The default User-Agent would then describe the installed software.
    return HfApi(headers={"user-agent": "cogreview"})
