"""Kimi-Audio's encoder, which maps each 80 ms of audio to a discrete code and a continuous vector."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from modeling.neural.backbones.base import Encoder, Features
from modeling.neural.backbones.checkpoint import PretrainedWeights, read_json, validate_config
from modeling.neural.backbones.kimi_audio.speech_tokenizer import FRAMES_PER_CODE, SpeechTokenizer
from modeling.neural.backbones.whisper import Whisper, split_chunks
from modeling.pretrained.catalog import BACKBONES

SPEC = BACKBONES["kimi-audio"]
ADAPTOR_PREFIX = "model.vq_adaptor.layers."


def read_config(directory: Path) -> dict[str, Any]:
    config = read_json(directory / "config.json")
    validate_config(config, {"architectures": ["MoonshotKimiaForCausalLM"]}, directory / "config.json")
    return config


class KimiEncoder(Encoder):
    def __init__(self, models: Mapping[str, str], device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(models, device, dtype)
        directory = SPEC.locate_role("model", models)
        config = read_config(directory)
        with PretrainedWeights(directory, include_prefix=ADAPTOR_PREFIX) as weights:
            self.adaptor = weights.load_module(
                lambda: _build_adaptor(config), device, dtype, (ADAPTOR_PREFIX + "{}").format
            )
        self.whisper = Whisper(directory / "whisper-large-v3", device, dtype)
        self.speech_tokenizer = SpeechTokenizer.load_pretrained(
            SPEC.locate_role("speech_tokenizer", models), device
        )

    @torch.no_grad()
    def encode(self, samples: np.ndarray) -> Features:
        codes = self.speech_tokenizer(samples)
        frames = torch.cat([self.whisper(chunk) for chunk in split_chunks(samples)])
        stacked = frames[: len(codes) * FRAMES_PER_CODE].reshape(len(codes), -1)
        return {"codes": codes.cpu(), "vectors": self.adaptor(stacked).cpu()}


def _build_adaptor(config: Mapping[str, Any]) -> nn.Module:
    width = config["hidden_size"]
    return nn.Sequential(
        nn.Linear(config["kimia_adaptor_input_dim"], width),
        nn.SiLU(),
        nn.Identity(),  # Replaces a dropout layer, so that the indices match the stored tensor names.
        nn.Linear(width, width),
        nn.LayerNorm(width, eps=config["rms_norm_eps"]),
    )
