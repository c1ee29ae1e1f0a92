"""An inference-only BEATs audio encoder. Attribute names match the tensors in its checkpoint."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from modeling.neural.backbones.checkpoint import PretrainedWeights, read_weights, validate_config
from modeling.neural.backbones.salmonn.filterbank import compute_filterbank

EXPECTED_CONFIG = {"deep_norm": True, "gru_rel_pos": True, "activation_fn": "gelu"}
FILTERBANK_MEAN, FILTERBANK_DEVIATION = 15.41663, 6.55582
# The stored prefixes of the submodules whose names differ in the checkpoint.
STORED_PREFIXES = {
    "position_convolution": "encoder.pos_conv.0",
    "position_norm": "encoder.layer_norm",
    "distance_bias": "encoder.layers.0.self_attn.relative_attention_bias",
    "layers": "encoder.layers",
}


class Beats(nn.Module):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        patch, patch_width = config["input_patch_size"], config["embed_dim"]
        self.width = width = config["encoder_embed_dim"]
        head_count, depth = config["encoder_attention_heads"], config["encoder_layers"]
        self.max_distance = config["max_distance"]
        self.patch_embedding = nn.Conv2d(1, patch_width, patch, stride=patch, bias=config["conv_bias"])
        self.layer_norm = nn.LayerNorm(patch_width)
        self.post_extract_proj = nn.Linear(patch_width, width)
        self.position_convolution = PositionConvolution(width, config["conv_pos"], config["conv_pos_groups"])
        self.position_norm = nn.LayerNorm(width)
        self.distance_bias = nn.Embedding(config["num_buckets"], head_count)
        self.layers = nn.ModuleList(
            BeatsLayer(width, config["encoder_ffn_embed_dim"], head_count, depth) for _ in range(depth)
        )

    @classmethod
    def load_pretrained(cls, path: Path, device: torch.device) -> Self:
        config = read_weights(path).get("cfg", {})
        validate_config(config, EXPECTED_CONFIG, path)
        with PretrainedWeights(path) as weights:
            return weights.load_module(lambda: cls(config), device, torch.float32, _get_stored_name)

    def forward(self, chunk: np.ndarray) -> Tensor:
        """Return (patches, width), with eight patches of ascending frequency per 160 ms of `chunk`."""
        features = (compute_filterbank(torch.tensor(chunk)) - FILTERBANK_MEAN) / (2 * FILTERBANK_DEVIATION)
        patches = self.patch_embedding(features[None].to(self.patch_embedding.weight)).flatten(1).T
        states = self.post_extract_proj(self.layer_norm(patches))
        states = self.position_norm(states + self.position_convolution(states))
        bias = self._compute_position_bias(len(states))
        for layer in self.layers:
            states = layer(states, bias)
        return states

    def _compute_position_bias(self, length: int) -> Tensor:
        """Return the relative position bias, (heads, length, length). Long distances use log buckets."""
        buckets_per_direction = self.distance_bias.num_embeddings // 2
        exact_bucket_count = buckets_per_direction // 2
        offset = torch.arange(1 - length, length)
        distance = offset.abs()
        log_distance = torch.log(distance.clamp(min=exact_bucket_count) / exact_bucket_count) / math.log(
            self.max_distance / exact_bucket_count
        )
        log_bucket = (
            exact_bucket_count + (log_distance * (buckets_per_direction - exact_bucket_count)).long()
        ).clamp(max=buckets_per_direction - 1)
        bucket = torch.where(distance < exact_bucket_count, distance, log_bucket) + buckets_per_direction * (
            offset > 0
        )
        by_offset = self.distance_bias(bucket.to(self.distance_bias.weight.device)).T
        return by_offset.unfold(1, length, 1).flip(1).contiguous()


class PositionConvolution(nn.Module):
    """A grouped convolution whose weight is stored as a magnitude and a direction."""

    def __init__(self, width: int, kernel: int, groups: int) -> None:
        super().__init__()
        self.groups = groups
        self.weight_g = nn.Parameter(torch.empty(1, 1, kernel))
        self.weight_v = nn.Parameter(torch.empty(width, width // groups, kernel))
        self.bias = nn.Parameter(torch.empty(width))

    def forward(self, states: Tensor) -> Tensor:
        weight = self.weight_g * self.weight_v / self.weight_v.norm(dim=(0, 1), keepdim=True)
        mixed = F.conv1d(states.T, weight, self.bias, padding=weight.shape[-1] // 2, groups=self.groups)
        return F.gelu(mixed.T[: len(states)])


class BeatsLayer(nn.Module):
    def __init__(self, width: int, inner: int, head_count: int, depth: int) -> None:
        super().__init__()
        self.residual_scale = (2 * depth) ** 0.25  # DeepNorm
        self.self_attn = GatedAttention(width, head_count)
        self.self_attn_layer_norm = nn.LayerNorm(width)
        self.fc1 = nn.Linear(width, inner)
        self.fc2 = nn.Linear(inner, width)
        self.final_layer_norm = nn.LayerNorm(width)

    def forward(self, states: Tensor, bias: Tensor) -> Tensor:
        states = self.self_attn_layer_norm(self.residual_scale * states + self.self_attn(states, bias))
        return self.final_layer_norm(self.residual_scale * states + self.fc2(F.gelu(self.fc1(states))))


class GatedAttention(nn.Module):
    """Self-attention with a relative position bias that is gated per query."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (nn.Linear(width, width) for _ in range(4))
        self.grep_linear = nn.Linear(width // head_count, 8)
        self.grep_a = nn.Parameter(torch.empty(1, head_count, 1, 1))

    def forward(self, states: Tensor, bias: Tensor) -> Tensor:
        query, key, value = (
            projection(states).unflatten(1, (self.head_count, -1)).transpose(0, 1)[None]
            for projection in (self.q_proj, self.k_proj, self.v_proj)
        )
        outer, inner = self.grep_linear(query).unflatten(-1, (2, 4)).sum(-1).sigmoid().split(1, dim=-1)
        gate = 2 + outer * (inner * self.grep_a - 1)
        attended = F.scaled_dot_product_attention(query, key, value, attn_mask=gate * bias)
        return self.out_proj(attended[0].transpose(0, 1).flatten(1))


def _get_stored_name(name: str) -> str:
    part, rest = name.split(".", 1)
    return f"{STORED_PREFIXES.get(part, part)}.{rest}"
