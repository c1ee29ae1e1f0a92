"""Tensor shapes, configurations and file writers shared by the backbones."""

import json
import math
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor

Shapes = dict[str, tuple[int, ...]]
Config = dict[str, Any]


def create_random_tensor(name: str, shape: tuple[int, ...]) -> Tensor:
    """Return values seeded by `name`, scaled so that activations neither vanish nor saturate."""
    seed = zlib.crc32(name.encode())
    if math.prod(shape) > 10**6:  # full size only, where NumPy would take minutes
        noise = torch.randn(shape, device="cuda", generator=torch.Generator("cuda").manual_seed(seed))
    else:
        noise = torch.from_numpy(np.random.RandomState(seed).standard_normal(shape)).float()
    if len(shape) > 1:
        return noise / math.sqrt(math.prod(shape[1:]))
    return noise / 10 + name.endswith("weight")


def create_random_tensors(shapes: Shapes, dtype: torch.dtype = torch.float32) -> dict[str, Tensor]:
    return {name: create_random_tensor(name, shape).to(dtype).cpu() for name, shape in shapes.items()}


def write_json(path: Path, content: Config) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def write_model(directory: Path, config: Config, shards: Mapping[str, Shapes], dtype: torch.dtype) -> str:
    write_json(directory / "config.json", config)
    is_safetensors = all(file.endswith(".safetensors") for file in shards)
    for file, shapes in shards.items():
        if is_safetensors:
            save_file(create_random_tensors(shapes, dtype), directory / file, {"format": "pt"})
        else:
            torch.save(create_random_tensors(shapes, dtype), directory / file)
    if len(shards) > 1:
        weight_map = {name: file for file, shapes in shards.items() for name in shapes}
        index = "model.safetensors.index.json" if is_safetensors else "pytorch_model.bin.index.json"
        write_json(directory / index, {"metadata": {}, "weight_map": weight_map})
    return str(directory)


def add_prefix(prefix: str, shapes: Shapes) -> Shapes:
    return {f"{prefix}.{name}": shape for name, shape in shapes.items()}


def repeat_shapes(prefix: str, count: int, shapes: Shapes) -> Shapes:
    return {f"{prefix}.{index}.{name}": shape for index in range(count) for name, shape in shapes.items()}


def get_affine_shapes(name: str, *shape: int) -> Shapes:
    """Return the weight and bias shapes of a linear layer, a convolution or a LayerNorm."""
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def get_encoder_layer_shapes(width: int, *, key_bias: bool = False) -> Shapes:
    return {
        **get_affine_shapes("self_attn.q_proj", width, width),
        **(get_affine_shapes("self_attn.k_proj", width, width) if key_bias else {}),
        "self_attn.k_proj.weight": (width, width),
        **get_affine_shapes("self_attn.v_proj", width, width),
        **get_affine_shapes("self_attn.out_proj", width, width),
        **get_affine_shapes("self_attn_layer_norm", width),
        **get_affine_shapes("fc1", 4 * width, width),
        **get_affine_shapes("fc2", width, 4 * width),
        **get_affine_shapes("final_layer_norm", width),
    }


def build_whisper_config(bins: int, *, full_size: bool) -> Config:
    width, layers, heads = (1280, 32, 20) if full_size else (16, 2, 2)
    return {
        "num_mel_bins": bins,
        "d_model": width,
        "encoder_layers": layers,
        "encoder_attention_heads": heads,
        "encoder_ffn_dim": 4 * width,
        "max_source_positions": 1500,
    }


def get_whisper_shapes(config: Config) -> Shapes:
    width = config["d_model"]
    return {
        **get_affine_shapes("conv1", width, config["num_mel_bins"], 3),
        **get_affine_shapes("conv2", width, width, 3),
        **repeat_shapes("layers", config["encoder_layers"], get_encoder_layer_shapes(width)),
    }


def write_whisper(directory: Path, config: Config) -> str:
    """The decoder is never read, so it is represented by one tensor."""
    width = config["d_model"]
    encoder = (
        get_whisper_shapes(config)
        | get_affine_shapes("layer_norm", width)
        | {"embed_positions.weight": (1500, width)}
    )
    shapes = add_prefix("model.encoder", encoder) | {"model.decoder.embed_positions.weight": (448, width)}
    return write_model(directory, config, {"model.safetensors": shapes}, torch.float16)


def build_decoder_config(*sizes: int) -> Config:
    names = "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"
    return dict(zip((*names, "num_key_value_heads", "vocab_size"), sizes, strict=True))


def get_decoder_layer_shapes(config: Config, *, bias: bool) -> Shapes:
    width, inner = config["hidden_size"], config["intermediate_size"]
    kv_width = width // config["num_attention_heads"] * config["num_key_value_heads"]
    attention = get_affine_shapes("q_proj", width, width) | get_affine_shapes("k_proj", kv_width, width)
    attention |= get_affine_shapes("v_proj", kv_width, width) | {"o_proj.weight": (width, width)}
    return {
        **add_prefix("self_attn", {name: s for name, s in attention.items() if bias or "bias" not in name}),
        "mlp.gate_proj.weight": (inner, width),
        "mlp.up_proj.weight": (inner, width),
        "mlp.down_proj.weight": (width, inner),
        "input_layernorm.weight": (width,),
        "post_attention_layernorm.weight": (width,),
    }


def get_rotary_shapes(config: Config) -> Shapes:
    """Return the shape of the rotary frequencies, which older checkpoints store in every layer."""
    return {"self_attn.rotary_emb.inv_freq": (config["hidden_size"] // config["num_attention_heads"] // 2,)}


def get_embedding_and_head_shapes(config: Config) -> Shapes:
    table = config["vocab_size"], config["hidden_size"]
    return {"model.embed_tokens.weight": table, "model.norm.weight": table[1:], "lm_head.weight": table}


def get_token_characters(*, full_size: bool) -> str:
    """Return the characters that are single tokens. All others are encoded as bytes."""
    return "，。" + ("".join(map(chr, range(0x4E00, 0x9FA6))) if full_size else "认知正常语言流畅")


def build_byte_tokens(*, full_size: bool) -> list[bytes]:
    """Return a byte-pair vocabulary by rank. Each multi-byte token extends an earlier one by a byte."""
    character_tokens = [character.encode() for character in get_token_characters(full_size=full_size)]
    return (
        [bytes([byte]) for byte in range(256)]
        + sorted({token[:2] for token in character_tokens})
        + character_tokens
    )
