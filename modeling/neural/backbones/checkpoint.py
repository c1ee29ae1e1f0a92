"""Load pretrained weights, validating each tensor's name and shape and executing no code from the files."""

import json
import logging
import pickle
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import torch
from accelerate import init_empty_weights
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from modeling.errors import ConfigurationError
from modeling.messages import _

logger = logging.getLogger(__name__)


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Raise ConfigurationError, naming `path`, if the file is missing or the block fails to parse it."""
    if not path.is_file():
        raise ConfigurationError(_("The model file %(path)s is missing.") % {"path": path})
    try:
        yield
    except (OSError, EOFError, KeyError, RuntimeError, ValueError, SafetensorError) as error:
        raise ConfigurationError(
            _("The model file %(path)s is damaged or incomplete. Download it again.") % {"path": path}
        ) from error


def read_json(path: Path) -> dict[str, Any]:
    with translate_read_errors(path):
        return json.loads(path.read_bytes())


def read_weights(path: Path) -> dict[str, Any]:
    """Return the file's contents, memory-mapped so that unused tensors are never read."""
    with translate_read_errors(path):
        if path.suffix == ".safetensors":
            return load_file(path)
        try:
            return torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        except pickle.UnpicklingError as error:
            raise ConfigurationError(
                _("%(path)s holds something other than weights, so it was not loaded.") % {"path": path}
            ) from error


def validate_config(config: Mapping[str, Any], expected: Mapping[str, Any], path: Path) -> None:
    """Reject a model variant with compatible tensors whose `config` differs from `expected`."""
    for name, value in expected.items():
        if config.get(name) != value:
            raise ConfigurationError(
                _("%(path)s describes another model: %(name)s is %(found)s, where %(value)s is needed.")
                % {"path": path, "name": name, "found": config.get(name), "value": value}
            )


class PretrainedWeights:
    """The tensors of one pretrained model. Exiting the context logs those that were not used.

    `include_prefix` and `exclude_prefix` select tensors when an encoder and a backbone share the files.
    """

    def __init__(self, path: Path, include_prefix: str = "", exclude_prefix: str | tuple[()] = ()) -> None:
        self.path = path
        if path.is_dir():
            tensors = {
                name: tensor for file in _list_shards(path) for name, tensor in read_weights(file).items()
            }
        else:
            tensors = read_weights(path).get("model", {})
        self.tensors: dict[str, Tensor] = {
            name: tensor
            for name, tensor in tensors.items()
            if name.startswith(include_prefix) and not name.startswith(exclude_prefix)
        }
        self.unused_names = set(self.tensors)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        if self.unused_names and not error:
            patterns = sorted({re.sub(r"\.\d+\.", ".*.", name) for name in self.unused_names})
            logger.info(
                "%d tensors in %s are not used: %s", len(self.unused_names), self.path, ", ".join(patterns)
            )

    def get_tensor(self, name: str, shape: tuple[int, ...] | None = None) -> Tensor:
        if name not in self.tensors:
            raise ConfigurationError(
                _("%(path)s lacks the tensor %(name)s.") % {"path": self.path, "name": name}
            )
        tensor = self.tensors[name]
        if shape is not None and tensor.shape != shape:
            raise ConfigurationError(
                _("The tensor %(name)s in %(path)s has shape %(found)s, where %(shape)s is needed.")
                % {"name": name, "path": self.path, "found": list(tensor.shape), "shape": list(shape)}
            )
        self.unused_names.discard(name)
        return tensor

    def load_module[Module: nn.Module](
        self,
        build: Callable[[], Module],
        device: torch.device,
        dtype: torch.dtype,
        get_stored_name: Callable[[str], str] = str,
    ) -> Module:
        """Build a frozen module and copy its weights to `device`, skipping random initialisation.

        `get_stored_name` maps a key of the module's state dict to the tensor's name in the files.
        """
        # Buffers such as rotary frequencies are not stored, so they are initialised normally.
        with init_empty_weights(include_buffers=False):
            module = build()
        # Validate all tensors before copying any, because copying is slow.
        tensors = {
            name: self.get_tensor(get_stored_name(name), empty.shape)
            for name, empty in module.state_dict().items()
        }
        module.load_state_dict({name: t.to(device, dtype) for name, t in tensors.items()}, assign=True)
        return module.to(device).requires_grad_(False).eval()


def _list_shards(directory: Path) -> list[Path]:
    for name in ("model.safetensors", "pytorch_model.bin"):
        if (index := directory / f"{name}.index.json").is_file():
            with translate_read_errors(index):
                return [directory / shard for shard in sorted(set(read_json(index)["weight_map"].values()))]
        if (directory / name).is_file():
            return [directory / name]
    raise ConfigurationError(
        _("The model file %(path)s is missing.") % {"path": directory / "model.safetensors"}
    )
