"""Whisper's encoder and its input: log-mel spectrograms of 30-second chunks."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from transformers import WhisperConfig, WhisperFeatureExtractor
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from modeling.audio.waveform import SAMPLE_RATE
from modeling.errors import InvalidInputError
from modeling.messages import _
from modeling.neural.backbones.checkpoint import PretrainedWeights, read_json

CHUNK_SAMPLES = 30 * SAMPLE_RATE


def split_chunks(samples: np.ndarray) -> list[np.ndarray]:
    """Split `samples` into consecutive chunks of 30 seconds. The last chunk may be shorter."""
    if not len(samples):
        raise InvalidInputError(_("The recording holds no sound."))
    return [samples[start : start + CHUNK_SAMPLES] for start in range(0, len(samples), CHUNK_SAMPLES)]


class LogMel:
    """Whisper's spectrogram, with a frame for every 160 samples."""

    def __init__(self, bins: int) -> None:
        self.extractor = WhisperFeatureExtractor(feature_size=bins)

    def __call__(self, samples: np.ndarray, length: int) -> Tensor:
        """Return the spectrogram, (bins, frames), of `samples` zero-padded to `length`."""
        batch = self.extractor(samples, sampling_rate=SAMPLE_RATE, max_length=length, return_tensors="pt")
        return batch["input_features"][0]


def detect_encoder_prefix(weights: PretrainedWeights) -> Callable[[str], str]:
    """Return a function that adds the encoder's stored prefix, which depends on the class that saved it."""
    for prefix in ("model.encoder.", "encoder."):
        if any(name.startswith(prefix) for name in weights.tensors):
            return (prefix + "{}").format
    return str


class Whisper(nn.Module):
    def __init__(self, directory: Path, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        config = WhisperConfig.from_dict(read_json(directory / "config.json"))
        self.width = config.d_model
        self.log_mel = LogMel(config.num_mel_bins)
        with PretrainedWeights(directory) as weights:
            get_stored_name = detect_encoder_prefix(weights)
            self.encoder = weights.load_module(lambda: WhisperEncoder(config), device, dtype, get_stored_name)

    def forward(self, chunk: np.ndarray) -> Tensor:
        """Return (1500, width): 50 frames per second of `chunk`, followed by frames of padding."""
        spectrogram = self.log_mel(chunk, CHUNK_SAMPLES).to(self.encoder.device, self.encoder.dtype)
        return self.encoder(spectrogram[None]).last_hidden_state[0]
