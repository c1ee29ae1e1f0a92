import string
from pathlib import Path

import torch
from sentencepiece import SentencePieceTrainer

from benchmarks.random_models import components
from benchmarks.random_models.components import Config, Shapes, add_prefix, get_affine_shapes, repeat_shapes


def build_config(*, full_size: bool) -> Config:
    sizes = (4096, 11008, 32, 32, 32, 32000) if full_size else (32, 48, 2, 4, 4, 370)
    return components.build_decoder_config(*sizes) | {
        "model_type": "llama",
        "max_position_embeddings": 4096,
        "pad_token_id": 0,
        "rms_norm_eps": 1e-5,
        "torch_dtype": "float16",
    }


def write_backbone(directory: Path, *, full_size: bool = False) -> dict[str, str]:
    vicuna, whisper = (
        build_config(full_size=full_size),
        components.build_whisper_config(80, full_size=full_size),
    )
    audio_width = 768 if full_size else 24
    shapes = _get_bridge_shapes(
        whisper["d_model"], audio_width, 768 if full_size else 128, vicuna["hidden_size"]
    )
    (directory / "salmonn").mkdir(parents=True)
    torch.save(
        {"model": components.create_random_tensors(shapes | _get_lora_shapes(vicuna))},
        directory / "salmonn/salmonn_7b_v0.pth",
    )
    return {
        "checkpoint": str(directory / "salmonn"),
        "whisper": components.write_whisper(directory / "whisper", whisper),
        "beats": _write_beats(directory / "beats", audio_width, full_size=full_size),
        "language_model": _write_vicuna(directory / "vicuna", vicuna, full_size=full_size),
    }


def _get_bridge_shapes(speech_width: int, audio_width: int, width: int, output: int) -> Shapes:
    layer = get_affine_shapes("intermediate_query.dense", 4 * width, width)
    layer |= get_affine_shapes("output_query.dense", width, 4 * width) | get_affine_shapes(
        "output_query.LayerNorm", width
    )
    for kind, source in (("attention", width), ("crossattention", speech_width + audio_width)):
        layer |= get_affine_shapes(f"{kind}.self.query", width, width) | get_affine_shapes(
            f"{kind}.self.key", width, source
        )
        layer |= get_affine_shapes(f"{kind}.self.value", width, source) | get_affine_shapes(
            f"{kind}.output.dense", width, width
        )
        layer |= get_affine_shapes(f"{kind}.output.LayerNorm", width)
    return {
        **get_affine_shapes("ln_speech", speech_width),
        **get_affine_shapes("ln_audio", audio_width),
        "speech_query_tokens": (1, 1, width),
        "speech_Qformer.bert.embeddings.position_ids": (1, 512),
        **get_affine_shapes("speech_Qformer.bert.embeddings.LayerNorm", width),
        **repeat_shapes("speech_Qformer.bert.encoder.layer", 2, layer),
        **get_affine_shapes("speech_llama_proj", output, width),
    }


def _get_lora_shapes(vicuna: Config) -> Shapes:
    width = vicuna["hidden_size"]
    pair: Shapes = {"lora_A.default.weight": (8, width), "lora_B.default.weight": (width, 8)}
    layer = add_prefix("self_attn.q_proj", pair) | add_prefix("self_attn.v_proj", pair)
    return repeat_shapes("llama_model.base_model.model.model.layers", vicuna["num_hidden_layers"], layer)


def _write_beats(directory: Path, width: int, *, full_size: bool) -> str:
    patch_width, layers, heads, groups = (512, 12, 12, 16) if full_size else (16, 3, 2, 4)
    config = {
        "input_patch_size": 16,
        "embed_dim": patch_width,
        "conv_bias": False,
        "encoder_layers": layers,
        "encoder_embed_dim": width,
        "encoder_ffn_embed_dim": 4 * width,
        "encoder_attention_heads": heads,
        "activation_fn": "gelu",
        "layer_norm_first": False,
        "deep_norm": True,
        "conv_pos": 128,
        "conv_pos_groups": groups,
        "relative_position_embedding": True,
        "num_buckets": 320,
        "max_distance": 800,
        "gru_rel_pos": True,
        "finetuned_model": True,
    }
    layer = components.get_encoder_layer_shapes(width, key_bias=True) | get_affine_shapes(
        "self_attn.grep_linear", 8, width // heads
    )
    tensors = components.create_random_tensors(
        {
            "patch_embedding.weight": (patch_width, 1, 16, 16),
            **get_affine_shapes("layer_norm", patch_width),
            **get_affine_shapes("post_extract_proj", width, patch_width),
            "encoder.pos_conv.0.bias": (width,),
            "encoder.pos_conv.0.weight_g": (1, 1, 128),
            "encoder.pos_conv.0.weight_v": (width, width // groups, 128),
            **get_affine_shapes("encoder.layer_norm", width),
            **repeat_shapes("encoder.layers", layers, layer | {"self_attn.grep_a": (1, heads, 1, 1)}),
            **get_affine_shapes("predictor", 527, width),
        }
    )
    shared = components.create_random_tensor("relative_attention_bias", (320, heads))
    tensors |= {f"encoder.layers.{n}.self_attn.relative_attention_bias.weight": shared for n in range(layers)}
    directory.mkdir()
    torch.save(
        {"cfg": config, "model": tensors}, directory / "BEATs_iter3_plus_AS2M_finetuned_on_AS2M_cpt2.pt"
    )
    return str(directory)


def _write_vicuna(directory: Path, config: Config, *, full_size: bool) -> str:
    layer = components.get_decoder_layer_shapes(config, bias=False) | components.get_rotary_shapes(config)
    shards = {
        "pytorch_model-00001-of-00002.bin": repeat_shapes("model.layers", config["num_hidden_layers"], layer),
        "pytorch_model-00002-of-00002.bin": components.get_embedding_and_head_shapes(config),
    }
    components.write_model(directory, config, shards, torch.float16)
    with (directory / "tokenizer.model").open("wb") as file:
        SentencePieceTrainer.train(
            sentence_iterator=iter(
                string.printable[:94] + components.get_token_characters(full_size=full_size)
            ),
            model_writer=file,
            model_type="char",
            vocab_size=config["vocab_size"],
            character_coverage=1,
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            minloglevel=2,
        )
    return str(directory)
