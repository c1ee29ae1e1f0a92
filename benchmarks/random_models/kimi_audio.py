from base64 import b64encode
from pathlib import Path

import torch

from benchmarks.random_models import components
from benchmarks.random_models.components import Config, add_prefix, get_affine_shapes


def build_config(*, full_size: bool) -> Config:
    sizes = (3584, 18944, 28, 28, 4, 168448) if full_size else (32, 48, 3, 4, 2, 768)
    return components.build_decoder_config(*sizes) | {
        "architectures": ["MoonshotKimiaForCausalLM"],
        "auto_map": {"AutoModelForCausalLM": "modeling_moonshot_kimia.MoonshotKimiaForCausalLM"},
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e6,
        "rope_scaling": None,
        "torch_dtype": "bfloat16",
        "kimia_adaptor_input_dim": 5120 if full_size else 64,
        "kimia_mimo_layers": 6 if full_size else 1,
        "kimia_token_offset": 152064 if full_size else 704,
    }


def write_backbone(directory: Path, *, full_size: bool = False) -> dict[str, str]:
    config = build_config(full_size=full_size)
    _write_language_model(directory / "kimi", config)
    tokens = components.build_byte_tokens(full_size=full_size)
    # 0xFF never occurs in UTF-8, so these tokens only pad the vocabulary.
    filler = [b"\xff" + n.to_bytes(3) for n in range(len(tokens), config["kimia_token_offset"] - 421)]
    ranks = enumerate(tokens + filler)
    (directory / "kimi/tiktoken.model").write_bytes(
        b"".join(b"%s %d\n" % (b64encode(t), n) for n, t in ranks)
    )
    whisper = components.build_whisper_config(128, full_size=full_size)
    components.write_whisper(directory / "kimi/whisper-large-v3", whisper)
    codes = config["vocab_size"] - config["kimia_token_offset"]
    tokenizer = _write_speech_tokenizer(directory / "glm", whisper, 16 if full_size else 2, codes)
    return {"model": str(directory / "kimi"), "speech_tokenizer": tokenizer}


def _write_language_model(directory: Path, config: Config) -> None:
    width = config["hidden_size"]
    layer = components.get_decoder_layer_shapes(config, bias=True) | components.get_rotary_shapes(config)
    groups = [add_prefix(f"model.layers.{n}", layer) for n in range(config["num_hidden_layers"])]
    groups += [add_prefix(f"model.mimo_layers.{n}", layer) for n in range(config["kimia_mimo_layers"])]
    adaptor = get_affine_shapes("0", width, config["kimia_adaptor_input_dim"]) | get_affine_shapes(
        "3", width, width
    )
    groups.append(add_prefix("model.vq_adaptor.layers", adaptor | get_affine_shapes("4", width)))
    shards = {f"model-{n}-of-{len(groups)}.safetensors": group for n, group in enumerate(groups, 1)}
    last = len(groups) + 1
    shards[f"model-{last}-of-{last}.safetensors"] = components.get_embedding_and_head_shapes(config) | {
        "model.mimo_norm.weight": (width,),
        "mimo_output.weight": (config["vocab_size"], width),
    }
    components.write_model(directory, config, shards, torch.bfloat16)


def _write_speech_tokenizer(directory: Path, whisper: Config, layers: int, codes: int) -> str:
    config = whisper | {
        "encoder_layers": layers,
        "encoder_causal_convolution": True,
        "pooling_kernel_size": 4,
        "pooling_position": layers,
        "pooling_type": "avg",
        "quantize_causal_block_size": 200,
        "quantize_ema_decay": 0.99,
        "quantize_encoder_only": True,
        "quantize_position": layers,
        "quantize_vocab_size": codes,
    }
    width = config["d_model"]
    shapes = components.get_whisper_shapes(config) | {
        "embed_positions.weight": (1500, width),
        "embed_positions2.weight": (375, width),
        "codebook.weight": (codes, width),
        "ema_count": (codes,),
        "ema_weight": (codes, width),
    }
    return components.write_model(directory, config, {"model.safetensors": shapes}, torch.float32)
