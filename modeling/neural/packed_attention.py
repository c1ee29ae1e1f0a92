"""An attention function for packed sequences, registered through transformers' AttentionInterface."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

IMPLEMENTATION_NAME = "cogreview"
SDPA = AttentionInterface()["sdpa"]


def compute_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    lengths: Sequence[int] = (),
    **options: Any,
) -> tuple[Tensor, None]:
    """Apply SDPA separately to each of the concatenated sequences whose sizes are `lengths`.

    Inputs are (batch, heads, positions, head_dim). The output is (batch, positions, heads, head_dim).
    """
    if len(lengths) <= 1:
        return SDPA(module, query, key, value, attention_mask, **options)
    sequences = zip(*(tensor.split(list(lengths), 2) for tensor in (query, key, value)), strict=True)
    return torch.cat([SDPA(module, *sequence, None, **options)[0] for sequence in sequences], 1), None


AttentionInterface.register(IMPLEMENTATION_NAME, compute_attention)
AttentionMaskInterface.register(IMPLEMENTATION_NAME, AttentionMaskInterface()["sdpa"])
