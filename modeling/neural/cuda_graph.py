"""Run decoding steps as a CUDA graph. Launching a step's kernels from Python is slower than running them."""

from typing import Any

import torch
from torch import Tensor
from transformers import Cache, DynamicLayer

from modeling.neural.decoders import is_optimizable
from modeling.neural.kv_cache import BatchCache

# A graph has static shapes, so it attends over this many future positions, masked until they are written.
STEPS_PER_CAPTURE = 256


def can_use_cuda_graph(decoder: Any) -> bool:
    return decoder.device.type == "cuda" and is_optimizable(decoder)


class StaticLayerView(DynamicLayer):
    """A fixed-length view of a PreallocatedLayer's buffer, written at the device-side `write_index`, (1,)."""

    def __init__(self, buffer: Tensor, write_index: Tensor) -> None:
        super().__init__()
        self.keys, self.values = buffer
        self.write_index, self.is_initialized = write_index, True

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        keys: Any = self.keys
        values: Any = self.values
        return (
            keys.index_copy_(2, self.write_index, key_states),
            values.index_copy_(2, self.write_index, value_states),
        )


class CudaGraphDecoder:
    """Captures a new graph when the batch size changes, and after STEPS_PER_CAPTURE steps."""

    def __init__(self, decoder: Any, cache: BatchCache) -> None:
        self.decoder = decoder
        self.layers: list[Any] = cache.layers
        self.batch_size = self.end = 0

    def __call__(self, inputs: Tensor, position_ids: Tensor, mask: Tensor) -> Tensor:
        """Map `inputs`, (batch, 1, hidden), to hidden states, (batch, hidden). `mask`: (batch, capacity)."""
        length = self.layers[0].length
        if len(inputs) != self.batch_size or length == self.end:
            self.batch_size, self.end = len(inputs), min(length + STEPS_PER_CAPTURE, mask.shape[1])
            self._capture_graph(inputs, position_ids, mask[:, : self.end], length)
        self.inputs.copy_(inputs)
        self.position_ids.copy_(position_ids)
        self.write_index.fill_(length)
        self.graph.replay()
        for layer in self.layers:
            layer.length += 1
        return self.states

    def _capture_graph(self, inputs: Tensor, position_ids: Tensor, mask: Tensor, length: int) -> None:
        self.inputs, self.position_ids, self.mask = inputs.clone(), position_ids.clone(), mask.clone()
        self.write_index = torch.tensor([length], device=inputs.device)
        for layer in self.layers:
            layer.buffer[:, :, :, length : self.end] = 0  # NaN would propagate through the mask.
        cache = Cache(
            layers=[
                StaticLayerView(layer.buffer[:, :, :, : self.end], self.write_index) for layer in self.layers
            ]
        )
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            causal_mask = self.mask & (torch.arange(self.end, device=inputs.device) <= self.write_index)
            self.states = self.decoder(
                inputs_embeds=self.inputs,
                attention_mask=causal_mask[:, None, None],
                position_ids=self.position_ids,
                cache=cache,
                use_cache=True,
            ).last_hidden_state[:, 0]
