"""Sequence packing and fused normalisation for Llama and Qwen decoders. Other decoders run unmodified."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from modeling.neural import packed_attention


def is_optimizable(decoder: Any) -> bool:
    """Return False for unknown architectures, sliding-window attention and length-dependent RoPE."""
    config = decoder.config
    return (
        config.model_type in ("llama", "qwen2", "qwen3")
        and config.rope_parameters["rope_type"] in ("default", "llama3")
        and not getattr(config, "sliding_window", None)
    )


def optimize_decoder(decoder: Any) -> None:
    """Enable packed attention and use `nn.RMSNorm`, if `decoder` supports them."""
    if not is_optimizable(decoder):
        return
    decoder.set_attn_implementation(packed_attention.IMPLEMENTATION_NAME)
    for name, module in list(decoder.named_modules()):
        if type(module) is type(decoder.norm):
            # One CUDA kernel, against eight in transformers' implementation.
            fused_norm = nn.RMSNorm(module.weight.shape, module.variance_epsilon)
            fused_norm.weight = module.weight
            decoder.set_submodule(name, fused_norm)


def compute_hidden_states(decoder: Any, sequences: Sequence[Tensor]) -> Sequence[Tensor]:
    """Map each sequence of embeddings, (positions, hidden), to its final hidden states, of the same shape.

    An optimised decoder processes all sequences in one forward pass without padding.
    """
    if not is_optimizable(decoder):
        return [decoder(inputs_embeds=s[None], use_cache=False).last_hidden_state[0] for s in sequences]
    lengths = [len(sequence) for sequence in sequences]
    position_ids = torch.cat([torch.arange(length, device=decoder.device) for length in lengths])[None]
    outputs = decoder(
        inputs_embeds=torch.cat(list(sequences))[None],
        position_ids=position_ids,
        # Without this argument, transformers builds a (positions, positions) mask.
        attention_mask=torch.ones_like(position_ids),
        lengths=lengths,
        use_cache=False,
    )
    return outputs.last_hidden_state[0].split(lengths)
