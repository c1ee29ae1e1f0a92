"""GLM-4-Voice's tokenizer: a causal variant of Whisper's encoder that outputs 12.5 codes per second."""

import math
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import WhisperConfig
from transformers.models.whisper.modeling_whisper import WhisperEncoderLayer

from modeling.neural.backbones.checkpoint import PretrainedWeights, read_json, validate_config
from modeling.neural.backbones.whisper import LogMel, detect_encoder_prefix, split_chunks

SAMPLES_PER_FRAME = 320
FRAMES_PER_CODE = 4
SAMPLES_PER_CODE = SAMPLES_PER_FRAME * FRAMES_PER_CODE
EXPECTED_CONFIG = {
    "pooling_type": "avg",
    "pooling_kernel_size": FRAMES_PER_CODE,
    "encoder_causal_convolution": True,
}


class SpeechTokenizer(nn.Module):
    def __init__(self, config: WhisperConfig) -> None:
        super().__init__()
        self.block_size = config.quantize_causal_block_size
        self.log_mel = LogMel(config.num_mel_bins)
        self.conv1 = nn.Conv1d(config.num_mel_bins, config.d_model, 3)
        self.conv2 = nn.Conv1d(config.d_model, config.d_model, 3, stride=2)
        self.embed_positions = nn.Embedding(config.max_source_positions, config.d_model)
        self.layers = nn.ModuleList(WhisperEncoderLayer(config) for _ in range(config.quantize_position))
        self.codebook = nn.Embedding(config.quantize_vocab_size, config.d_model)

    @classmethod
    def load_pretrained(cls, directory: Path, device: torch.device) -> Self:
        raw_config = read_json(directory / "config.json")
        validate_config(raw_config, EXPECTED_CONFIG, directory / "config.json")
        config = WhisperConfig.from_dict(raw_config, attn_implementation="sdpa")
        with PretrainedWeights(directory) as weights:
            # Always float32, because rounding to bf16 changes the nearest codebook entry.
            return weights.load_module(
                lambda: cls(config), device, torch.float32, detect_encoder_prefix(weights)
            )

    def forward(self, samples: np.ndarray) -> Tensor:
        """Return the speech codes of `samples`, (codes,)."""
        chunks = split_chunks(samples)
        # Padding affects a chunk's last frames, so its length must match the reference implementation.
        length = math.ceil(len(chunks[0]) / SAMPLES_PER_CODE) * SAMPLES_PER_CODE
        return torch.cat([self._quantize_chunk(chunk, length) for chunk in chunks])

    def _quantize_chunk(self, chunk: np.ndarray, length: int) -> Tensor:
        device = self.codebook.weight.device
        states = self.log_mel(chunk, length).to(device)[None]
        for convolution in (self.conv1, self.conv2):
            states = F.gelu(convolution(F.pad(states, (2, 0))))
        code_count = math.ceil(len(chunk) / SAMPLES_PER_CODE)
        frame_indices = torch.arange(code_count * FRAMES_PER_CODE, device=device)
        states = states.mT[:, frame_indices] + self.embed_positions(frame_indices)

        block_indices = frame_indices // self.block_size
        mask = (block_indices <= block_indices[:, None]) & (frame_indices * SAMPLES_PER_FRAME < len(chunk))
        for layer in self.layers:
            states = layer(states, mask[None, None])
        pooled = states.reshape(code_count, FRAMES_PER_CODE, -1).mean(1)
        return torch.cdist(pooled, self.codebook.weight).argmin(1)
