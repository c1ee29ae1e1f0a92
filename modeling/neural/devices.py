"""Device and precision selection, determinism, and out-of-memory errors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from modeling.errors import ConfigurationError, InsufficientMemoryError
from modeling.messages import _

GIB = 2**30
PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def select_device() -> tuple[torch.device, torch.dtype]:
    """Return the first visible GPU or else the CPU, with bf16 if it supports that natively."""
    if torch.cuda.is_available():
        device, supports_bf16 = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        capabilities = torch.cpu.get_capabilities()
        device, supports_bf16 = "cpu", any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
    # Older GPUs support float16, but its gradients underflow.
    precision = os.environ.get("COGREVIEW_PRECISION") or ("bfloat16" if supports_bf16 else "float32")
    if precision not in PRECISIONS:
        raise ConfigurationError(
            _("COGREVIEW_PRECISION must be float32 or bfloat16, but is %(value)r.") % {"value": precision}
        )
    return torch.device(device), PRECISIONS[precision]


def get_kv_cache_budget(device: torch.device) -> int:
    """Return the number of bytes that the key-value cache of one batch may use."""
    if device.type != "cuda":
        return 2 * GIB
    torch.cuda.empty_cache()
    return int(0.7 * torch.cuda.mem_get_info(device)[0])


@contextmanager
def enable_determinism(device: torch.device) -> Iterator[None]:
    """Use deterministic CUDA algorithms in the block, and restore the caller's random state on exit."""
    is_cuda = device.type == "cuda"
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    if is_cuda:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
        # By default, deterministic mode also fills every new tensor, which only costs time here.
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        with torch.random.fork_rng(devices=[device] if is_cuda else []):
            yield
    finally:
        if is_cuda:
            torch.use_deterministic_algorithms(was_deterministic)


@contextmanager
def translate_memory_errors() -> Iterator[None]:
    """Re-raise a failed GPU or CPU allocation as InsufficientMemoryError."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InsufficientMemoryError(
            _(
                "The GPU ran out of memory. Stop other programs that use it, split the longest "
                "recordings, or choose a smaller backbone or a larger card."
            )
        ) from error
    except (MemoryError, RuntimeError) as error:
        # PyTorch's CPU allocator raises a plain RuntimeError.
        if isinstance(error, RuntimeError) and "DefaultCPUAllocator" not in str(error):
            raise
        raise InsufficientMemoryError(
            _(
                "The computer ran out of memory. Close other programs, split the longest recordings, "
                "or choose a smaller backbone or a computer with a GPU."
            )
        ) from error
