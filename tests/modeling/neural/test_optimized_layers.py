"""Optimised layers match the library implementations."""

from copy import deepcopy

import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from modeling.neural import token_loss
from modeling.neural.decoders import compute_hidden_states, is_optimizable, optimize_decoder

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("model_type", "window"), [("llama", None), ("qwen2", None), ("qwen3", None), ("mistral", 3)]
)
def test_packed_sequences_match_separate(model_type, window):
    size = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 2,
        "vocab_size": 8,
        "head_dim": 4,
    }
    size |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}
    torch.manual_seed(0)
    original = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(model_type, sliding_window=window, **size)
    )
    for name, weight in original.named_parameters():
        if "norm" in name:  # Weights of 1 would hide a norm whose weight is not copied.
            nn.init.normal_(weight, 1, 0.2)
    optimize_decoder(optimized := deepcopy(original))
    sequences = [torch.randn(length, 16) for length in (5, 1, 9)]
    assert is_optimizable(optimized) == (window is None)
    assert_close(
        list(compute_hidden_states(optimized, sequences)),
        [original(inputs_embeds=sequence[None])[0][0] for sequence in sequences],
    )


def test_chunked_cross_entropy(monkeypatch):
    monkeypatch.setattr(token_loss, "CHUNK_SIZE", 4)
    layer, states = nn.Linear(5, 7), torch.randn(10, 5, requires_grad=True)
    tokens, weights = torch.randint(7, [10]), torch.randn(10)
    actual = token_loss.ChunkedCrossEntropy.apply(states, tokens, layer)
    expected = F.cross_entropy(layer(states), tokens, reduction="none")
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(losses, states, weights) for losses in (actual, expected)))
