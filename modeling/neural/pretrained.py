"""Load a transformers model strictly, without executing code from its files."""

from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError

from modeling.errors import ConfigurationError
from modeling.messages import _


def load_pretrained(
    model_class: Any,
    directory: Path,
    dtype: torch.dtype,
    *,
    attention: str | None = "sdpa",
    optional_prefixes: tuple[str, ...] = (),
) -> Any:
    """Load `model_class`. Raise ConfigurationError for a missing tensor outside `optional_prefixes`."""
    try:
        model, loading_info = model_class.from_pretrained(
            directory,
            dtype=dtype,
            attn_implementation=attention,
            trust_remote_code=False,
            weights_only=True,
            output_loading_info=True,
        )
    except (OSError, ValueError, UnpicklingError, SafetensorError) as error:
        raise ConfigurationError(
            _("The model in “%(folder)s” cannot be loaded: %(reason)s")
            # Keep only the first sentence: the rest can advise unpickling the file unsafely.
            % {"folder": directory, "reason": str(error).partition("\n")[0].partition(". ")[0]}
        ) from error
    # transformers initialises missing tensors randomly and only logs a warning.
    if missing_names := sorted(
        name for name in loading_info["missing_keys"] if not name.startswith(optional_prefixes)
    ):
        raise ConfigurationError(
            _("The model in “%(folder)s” lacks the tensor %(name)s.")
            % {"folder": directory, "name": missing_names[0]}
        )
    return model
