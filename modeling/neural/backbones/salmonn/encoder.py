"""SALMONN's encoder. It was trained on clips of up to 30 seconds, so longer audio is split into clips."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from modeling.audio.waveform import SAMPLE_RATE
from modeling.neural.backbones.base import Encoder, Features
from modeling.neural.backbones.salmonn.beats import Beats
from modeling.neural.backbones.salmonn.bridge import Bridge
from modeling.neural.backbones.whisper import Whisper, split_chunks
from modeling.pretrained.catalog import BACKBONES

SPEC = BACKBONES["salmonn"]


def locate_file(role: str, models: Mapping[str, str]) -> Path:
    (name,) = SPEC.roles[role].patterns
    return SPEC.locate_role(role, models) / name


class SalmonnEncoder(Encoder):
    def __init__(self, models: Mapping[str, str], device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(models, device, dtype)
        self.beats = Beats.load_pretrained(locate_file("beats", models), device)
        self.whisper = Whisper(SPEC.locate_role("whisper", models), device, dtype)
        self.bridge = Bridge.load_pretrained(
            locate_file("checkpoint", models), self.whisper.width, self.beats.width, device
        )
        self.dtype = dtype

    @torch.no_grad()
    def encode(self, samples: np.ndarray) -> Features:
        # SALMONN's training clips were padded to at least one second.
        clips = [np.pad(chunk, (0, max(0, SAMPLE_RATE - len(chunk)))) for chunk in split_chunks(samples)]
        vectors = torch.cat([self.bridge(self.whisper(clip), self.beats(clip)) for clip in clips])
        return {"vectors": vectors.to("cpu", self.dtype)}
