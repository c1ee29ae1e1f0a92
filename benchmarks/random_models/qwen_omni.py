from pathlib import Path

import torch
from transformers import Qwen2Tokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

from benchmarks.random_models import components
from benchmarks.random_models.components import Config, add_prefix, get_affine_shapes, repeat_shapes

SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|AUDIO|>", "<|audio_bos|>", "<|audio_eos|>"]


def build_config(*, full_size: bool) -> Config:
    sizes = (3584, 18944, 28, 28, 4, 152064) if full_size else (32, 48, 2, 4, 2, 320)
    return components.build_decoder_config(*sizes) | {
        "max_position_embeddings": 32768,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e6,
        "rope_scaling": {"rope_type": "default", "mrope_section": [16, 24, 24] if full_size else [2, 1, 1]},
    }


def write_backbone(directory: Path, *, full_size: bool = False) -> dict[str, str]:
    """The Talker and the vision tower are never read, so one tensor stands for each."""
    text = build_config(full_size=full_size)
    width = text["hidden_size"]
    audio = components.build_whisper_config(128, full_size=full_size) | {"n_window": 100, "output_dim": width}
    tower = components.get_whisper_shapes(audio) | get_affine_shapes("ln_post", audio["d_model"])
    tower |= get_affine_shapes("proj", width, audio["d_model"]) | {"audio_bos_eos_token.weight": (2, width)}
    layers = repeat_shapes(
        "model.layers", text["num_hidden_layers"], components.get_decoder_layer_shapes(text, bias=True)
    )
    shards = {
        "model-00001-of-00003.safetensors": add_prefix("thinker.audio_tower", tower),
        "model-00002-of-00003.safetensors": add_prefix(
            "thinker", layers | components.get_embedding_and_head_shapes(text)
        ),
        "model-00003-of-00003.safetensors": {
            "thinker.visual.merger.mlp.2.bias": (width,),
            "talker.model.norm.weight": (width,),
        },
    }
    tokenizer = _build_tokenizer(full_size=full_size)
    tokenizer.save_pretrained(directory)
    audio_ids = ("audio_token_index", "audio_start_token_id", "audio_end_token_id")
    thinker = {
        "model_type": "qwen2_5_omni_thinker",
        "text_config": text,
        "audio_config": audio,
        "vision_config": {"depth": 1, "hidden_size": 16, "num_heads": 2, "out_hidden_size": width},
        **dict(zip(audio_ids, tokenizer.convert_tokens_to_ids(SPECIAL[3:]), strict=True)),
        "vision_start_token_id": text["vocab_size"] - 1,
    }
    config = {"model_type": "qwen2_5_omni", "thinker_config": thinker}
    return {"model": components.write_model(directory, config, shards, torch.bfloat16)}


def _build_tokenizer(*, full_size: bool) -> Qwen2Tokenizer:
    alphabet = bytes_to_unicode()
    tokens = [
        "".join(alphabet[byte] for byte in token)
        for token in components.build_byte_tokens(full_size=full_size)
    ]
    merges = [(token[:-1], token[-1]) for token in tokens[256:]]
    tokenizer = Qwen2Tokenizer(vocab={token: rank for rank, token in enumerate(tokens)}, merges=merges)
    tokenizer.add_tokens(SPECIAL, special_tokens=True)
    tokenizer.add_tokens(["<tool_call>"])  # Qwen adds some tokens without marking them special.
    return tokenizer
