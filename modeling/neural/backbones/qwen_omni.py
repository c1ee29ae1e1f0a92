"""Qwen2.5-Omni's Thinker, without its vision tower."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import Qwen2Config, Qwen2ForCausalLM
from transformers.models.qwen2_5_omni.configuration_qwen2_5_omni import (
    Qwen2_5OmniAudioEncoderConfig,
    Qwen2_5OmniTextConfig,
)
from transformers.models.qwen2_5_omni.modeling_qwen2_5_omni import Qwen2_5OmniAudioEncoder

from modeling.neural.backbones.base import Backbone, Encoder, Features
from modeling.neural.backbones.checkpoint import PretrainedWeights, read_json, validate_config
from modeling.neural.backbones.whisper import LogMel
from modeling.pretrained.catalog import BACKBONES

SPEC = BACKBONES["qwen2.5-omni"]
TOWER_PREFIX = "thinker.audio_tower."
SAMPLES_PER_FRAME = 160
FRAMES_PER_VECTOR = 4
DECODER_CONFIG_KEYS = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "max_position_embeddings",
    "rms_norm_eps",
)


class QwenOmniEncoder(Encoder):
    def __init__(self, models: Mapping[str, str], device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(models, device, dtype)
        directory = SPEC.locate_role("model", models)
        config = Qwen2_5OmniAudioEncoderConfig.from_dict(_read_thinker_config(directory)["audio_config"])
        self.log_mel = LogMel(config.num_mel_bins)
        with PretrainedWeights(directory, include_prefix=TOWER_PREFIX) as weights:
            get_stored_name = (TOWER_PREFIX + "{}").format
            self.tower = weights.load_module(
                lambda: Qwen2_5OmniAudioEncoder(config), device, dtype, get_stored_name
            )

    @torch.no_grad()
    def encode(self, samples: np.ndarray) -> Features:
        # The tower attends within 2 s windows, so it accepts any length. Qwen's processor truncates and
        # pads to 300 s; four frames of padding give the same features.
        frame_count = max(math.ceil(len(samples) / SAMPLES_PER_FRAME), FRAMES_PER_VECTOR)
        spectrogram = self.log_mel(samples, (frame_count + 4) * SAMPLES_PER_FRAME)[:, :frame_count]
        device = self.tower.device
        outputs = self.tower(spectrogram.to(device), feature_lens=torch.tensor([frame_count], device=device))
        return {"vectors": outputs.last_hidden_state.cpu()}


class QwenOmniBackbone(Backbone):
    def __init__(self, models: Mapping[str, str], device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(models, device, dtype)
        directory = SPEC.locate_role("model", models)
        text_config = Qwen2_5OmniTextConfig.from_dict(
            _read_thinker_config(directory)["text_config"]
        ).to_dict()
        # Without images, the Thinker's three position axes are equal, so it is equivalent to Qwen2.
        rope = {"rope_type": "default", "rope_theta": text_config["rope_parameters"]["rope_theta"]}
        config = Qwen2Config(
            **{name: text_config[name] for name in DECODER_CONFIG_KEYS}, rope_parameters=rope
        )
        # Remove the added tokens, so that their strings in user text are encoded as plain text.
        definition = read_json(directory / "tokenizer.json")
        self.special_tokens = {token["content"]: token["id"] for token in definition["added_tokens"]}
        self.tokenizer = Tokenizer.from_str(json.dumps(definition | {"added_tokens": []}))
        with PretrainedWeights(directory, exclude_prefix=TOWER_PREFIX) as weights:
            get_stored_name = "thinker.{}".format
            self.language_model = weights.load_module(
                lambda: Qwen2ForCausalLM(config), device, dtype, get_stored_name
            )
        self.stop_token = self.special_tokens["<|im_end|>"]
        self.text_vocabulary_size = self.stop_token + 1
        self.max_positions = config.max_position_embeddings

    def embed_prompt(self, instruction: str, features: Features) -> Tensor:
        start, tokenize = self.special_tokens["<|im_start|>"], self.tokenize
        next_turn = [self.stop_token, *tokenize("\n"), start]
        system = [start, *tokenize("system\nYou are a helpful assistant.")]
        prefix_tokens = [*system, *next_turn, *tokenize("user\n"), self.special_tokens["<|audio_bos|>"]]
        suffix_tokens = [
            self.special_tokens["<|audio_eos|>"],
            *tokenize(instruction),
            *next_turn,
            *tokenize("assistant\n"),
        ]
        return self.embed_around_speech(prefix_tokens, features["vectors"], suffix_tokens)

    def tokenize(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def detokenize(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens)


def _read_thinker_config(directory: Path) -> dict[str, Any]:
    config = read_json(directory / "config.json")
    validate_config(config, {"model_type": "qwen2_5_omni"}, directory / "config.json")
    return config["thinker_config"]
