"""A Whisper encoder, a randomly initialised projector, and a small causal language model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import (
    AutoConfig,
    WhisperConfig,
    WhisperFeatureExtractor,
    WhisperModel,
)

from modeling.audio.waveform import SAMPLE_RATE
from modeling.errors import ConfigurationError
from modeling.messages import _
from modeling.neural.backbones.base import Encoder, Features
from modeling.neural.backbones.chat import ChatBackbone
from modeling.neural.pretrained import load_pretrained
from modeling.pretrained.catalog import BACKBONES

SPEC = BACKBONES["compact"]
# Pools Whisper's 50 frames per second to 5 positions, so that 25 minutes fit in 8,192 positions.
FRAMES_PER_POSITION = 10
SAMPLES_PER_POSITION = SAMPLE_RATE // 50 * FRAMES_PER_POSITION


class CompactEncoder(Encoder):
    def __init__(self, models: Mapping[str, str], device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(models, device, dtype)
        directory = SPEC.locate_role("encoder", models)
        _read_whisper_config(directory)
        self.mel = WhisperFeatureExtractor.from_pretrained(directory)
        self.whisper = load_pretrained(WhisperModel, directory, dtype).encoder.to(device)

    def encode(self, samples: np.ndarray) -> Features:
        samples = np.pad(samples, (0, -len(samples) % SAMPLES_PER_POSITION))
        window = self.mel.n_samples
        chunks = [
            self.encode_chunk(samples[start : start + window]) for start in range(0, len(samples), window)
        ]
        return {"audio": torch.cat(chunks).unflatten(0, (-1, FRAMES_PER_POSITION)).mean(1)}

    def encode_chunk(self, chunk: np.ndarray) -> Tensor:
        """Run Whisper's encoder on `chunk` without padding it to 30 s. Return (frames, width)."""
        whisper = self.whisper
        mel = self.mel(chunk, sampling_rate=SAMPLE_RATE, padding="longest", return_tensors="pt")
        states = mel.input_features.to(whisper.conv1.weight)
        states = F.gelu(whisper.conv2(F.gelu(whisper.conv1(states)))).transpose(1, 2)
        states = states + whisper.embed_positions.weight[: states.shape[1]]
        for layer in whisper.layers:
            states = layer(states, None)
        return whisper.layer_norm(states)[0]


class Projector(nn.Module):
    """Map audio features, (positions, audio_width), to vectors with the RMS of the token embeddings."""

    def __init__(self, audio_width: int, embeddings: Tensor) -> None:
        super().__init__()
        width = embeddings.shape[1]
        self.layers = nn.Sequential(
            nn.LayerNorm(audio_width), nn.Linear(audio_width, width), nn.GELU(), nn.Linear(width, width)
        )
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.scale = float(embeddings[:4096].float().square().mean().sqrt())

    def forward(self, audio: Tensor) -> Tensor:
        return self.norm(self.layers(audio.float())) * self.scale


class CompactBackbone(ChatBackbone):
    spec = SPEC
    projector: Projector

    def __init__(self, models: Mapping[str, str], device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(models, device, dtype)
        audio_width = _read_whisper_config(SPEC.locate_role("encoder", models)).d_model
        embeddings: Any = self.language_model.get_input_embeddings()
        self.projector = Projector(audio_width, embeddings.weight.detach()).to(device)

    def embed_prompt(self, instruction: str, features: Features) -> Tensor:
        return self.embed_chat(instruction, self.projector(features["audio"]))


def _read_whisper_config(directory: Path) -> WhisperConfig:
    config = AutoConfig.from_pretrained(directory, trust_remote_code=False)
    if not isinstance(config, WhisperConfig):
        raise ConfigurationError(
            _("The encoder must be a Whisper model, such as openai/whisper-base, but its type is %(type)s.")
            % {"type": config.model_type}
        )
    return config
