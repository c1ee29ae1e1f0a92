"""A preallocated key-value cache for a batch. DynamicCache reallocates its tensors for every token."""

from typing import Any

import torch
from torch import Tensor
from transformers import Cache, DynamicLayer


class PreallocatedLayer(DynamicLayer):
    """One layer's keys and values in `buffer`, (2, batch, heads, capacity, head_dim).

    Prompts are left-padded to `prompt_length`, and generated tokens follow them.
    """

    def __init__(self, example_keys: Tensor, batch_size: int, prompt_length: int, capacity: int) -> None:
        super().__init__()
        _batch, head_count, _positions, head_dim = example_keys.shape
        self.buffer = example_keys.new_empty(2, batch_size, head_count, capacity, head_dim)
        # Uninitialised memory may contain NaN, which propagates through an attention mask.
        self.buffer[:, :, :, :prompt_length] = 0
        self.dtype, self.device, self.is_initialized = example_keys.dtype, example_keys.device, True
        self._set_length(prompt_length)

    def insert_prompt(self, row: int, keys: Tensor, values: Tensor) -> None:
        """Copy `keys` and `values`, each (1, heads, positions, head_dim), right-aligned into `row`."""
        self.buffer[:, row, :, self.length - keys.shape[2] : self.length] = torch.cat([keys, values])

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        end = self.length + key_states.shape[2]
        self.buffer[0, :, :, self.length : end] = key_states
        self.buffer[1, :, :, self.length : end] = value_states
        self._set_length(end)
        return self.keys, self.values

    def batch_select_indices(self, indices: Tensor) -> None:
        selected_rows = self.buffer[:, indices, :, : self.length]
        self.buffer = self.buffer[:, : len(indices)]
        self.buffer[:, :, :, : self.length] = selected_rows
        self._set_length(self.length)

    def _set_length(self, length: int) -> None:
        self.length = length
        self.keys, self.values = self.buffer[:, :, :, :length]


class BatchCache(Cache):
    def __init__(self, batch_size: int, prompt_length: int, capacity: int) -> None:
        super().__init__(layers=[])
        self.layer_sizes = batch_size, prompt_length, capacity

    def insert_prompt(self, row: int, prompt_cache: Any) -> None:
        """Copy the DynamicCache of one prompt into `row`. The first call allocates the layers."""
        if not self.layers:
            self.layers = [PreallocatedLayer(layer.keys, *self.layer_sizes) for layer in prompt_cache.layers]
        layers: list[Any] = self.layers
        for layer, prompt_layer in zip(layers, prompt_cache.layers, strict=True):
            layer.insert_prompt(row, prompt_layer.keys, prompt_layer.values)


def compute_bytes_per_position(decoder: Any) -> int:
    config = decoder.config
    head_dim = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    head_count = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    return 2 * config.num_hidden_layers * head_count * head_dim * decoder.dtype.itemsize
