"""Atomic writes of safetensors files."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import save
from torch import Tensor

from modeling.storage import write_file_atomically


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    write_file_atomically(
        path, save({name: t.detach().cpu().contiguous() for name, t in tensors.items()}, metadata)
    )
