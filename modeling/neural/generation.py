"""Batched greedy decoding that also returns each prompt's last hidden state, for the classification head."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import DynamicCache

from modeling.neural.cuda_graph import CudaGraphDecoder, can_use_cuda_graph
from modeling.neural.dual_head import DualHead, Example
from modeling.neural.kv_cache import BatchCache

# Greedy decoding does not leave a loop, so it stops when an n-gram of this size occurs this many times.
LOOP_NGRAM_SIZE, LOOP_REPEAT_COUNT = 64, 3
# cuDNN is excluded: it builds an execution plan for each key length, which changes at every step.
SDPA_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# Removing rows forces a new CUDA graph capture, so finished rows remain up to this fraction of the batch.
MAX_FINISHED_FRACTION = 0.25


@dataclass
class Completion:
    max_tokens: int
    tokens: list[int] = field(default_factory=list)
    is_truncated: bool = False
    ngram_counts: Counter[int] = field(default_factory=Counter)

    def append_token(self, token: int, stop_token: int) -> bool:
        """Append `token` unless it is `stop_token` or exceeds `max_tokens`. Return whether to continue."""
        if token == stop_token:
            return False
        if len(self.tokens) == self.max_tokens:
            self.is_truncated = True
            return False
        self.tokens.append(token)
        ngram_hash = hash(tuple(self.tokens[-LOOP_NGRAM_SIZE:]))
        self.ngram_counts[ngram_hash] += 1
        self.is_truncated = self.ngram_counts[ngram_hash] == LOOP_REPEAT_COUNT
        return not self.is_truncated


@torch.inference_mode()
@sdpa_kernel(SDPA_BACKENDS)
def run_prefill(model: DualHead, example: Example, cache: DynamicCache | None = None) -> Tensor:
    """Return the prompt's last hidden state, (hidden,), and fill `cache` if it is given.

    Prompts are processed singly, which needs no padding and makes the state independent of the batch.
    """
    inputs = model.embed_example(example)[None]
    outputs = model.decoder(inputs_embeds=inputs, cache=cache, use_cache=cache is not None)
    return outputs.last_hidden_state[0, -1].clone()


@torch.inference_mode()
def generate_batch(
    model: DualHead, batch: Sequence[Example], max_new_tokens: int
) -> Iterator[tuple[Example, Tensor, Completion]]:
    """Yield each example, its prompt's last hidden state and its completion, in order of completion."""
    backbone = model.backbone
    completions = [Completion(min(max_new_tokens, backbone.max_positions - e.prompt_length)) for e in batch]
    prompt_length = max(example.prompt_length for example in batch)
    capacity = prompt_length + max(completion.max_tokens for completion in completions)

    cache = BatchCache(len(batch), prompt_length, capacity)
    prompt_states = []
    for row, example in enumerate(batch):
        prompt_cache = DynamicCache()
        prompt_states.append(run_prefill(model, example, prompt_cache))
        cache.insert_prompt(row, prompt_cache)

    states = torch.stack(prompt_states)
    position_ids = torch.tensor([[example.prompt_length] for example in batch], device=model.device)
    mask = torch.arange(capacity, device=model.device) >= prompt_length - position_ids
    use_graph = can_use_cuda_graph(decoder := model.decoder)
    decode_step = CudaGraphDecoder(decoder, cache) if use_graph else partial(_decode_step, decoder, cache)
    active_rows = dict(enumerate(zip(batch, prompt_states, completions, strict=True)))
    while True:
        tokens = model.output_layer(states)[:, : backbone.text_vocabulary_size].argmax(1)
        for row, token in enumerate(tokens.tolist()):
            if row in active_rows and not active_rows[row][2].append_token(token, backbone.stop_token):
                yield active_rows.pop(row)
        if not active_rows:
            return
        if len(active_rows) < len(tokens) * (1 - MAX_FINISHED_FRACTION if use_graph else 1):
            indices = torch.tensor(list(active_rows), device=model.device)
            cache.batch_select_indices(indices)
            tokens, position_ids, mask = tokens[indices], position_ids[indices], mask[indices]
            active_rows = dict(enumerate(active_rows.values()))
        with sdpa_kernel(SDPA_BACKENDS):
            states = decode_step(backbone.embed_tokens(tokens)[:, None], position_ids, mask)
        position_ids = position_ids + 1


def _decode_step(
    decoder: Any, cache: BatchCache, inputs: Tensor, position_ids: Tensor, mask: Tensor
) -> Tensor:
    """Map `inputs`, (batch, 1, hidden), to hidden states, (batch, hidden). `mask` is (batch, capacity)."""
    return decoder(
        inputs_embeds=inputs,
        attention_mask=mask[:, : cache.get_seq_length() + 1],
        position_ids=position_ids,
        cache=cache,
        use_cache=True,
    ).last_hidden_state[:, 0]
