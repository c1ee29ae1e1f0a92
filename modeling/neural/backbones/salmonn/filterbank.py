"""Kaldi's log-mel filterbank, with the settings that BEATs was trained on."""

import torch
from torch import Tensor
from torch.nn import functional as F

from modeling.audio.waveform import SAMPLE_RATE

WINDOW_SAMPLES, HOP_SAMPLES, FFT_SIZE, BIN_COUNT = 400, 160, 512, 128


def compute_filterbank(samples: Tensor) -> Tensor:
    """Return (frames, 128) for `samples` in [-1, 1], which are first scaled to Kaldi's int16 range."""
    frames = (samples.double() * 2**15).unfold(0, WINDOW_SAMPLES, HOP_SAMPLES)
    frames = frames - frames.mean(1, keepdim=True)
    frames = frames - 0.97 * F.pad(frames, (1, -1), mode="replicate")
    povey = torch.hann_window(WINDOW_SAMPLES, periodic=False, dtype=torch.double) ** 0.85
    power = torch.fft.rfft(frames * povey, FFT_SIZE).abs() ** 2
    return (power @ _build_mel_filters()).clamp(min=torch.finfo(torch.float32).eps).log().float()


def _build_mel_filters() -> Tensor:
    """Return triangular filters, (frequencies, bins), evenly spaced in mels from 20 Hz to Nyquist."""
    mels = torch.log1p(torch.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE, dtype=torch.double) / 700)
    lowest = torch.log1p(torch.tensor(20 / 700, dtype=torch.double))
    bin_position = (mels - lowest) / (mels[-1] - lowest) * (BIN_COUNT + 1)
    return (1 - (bin_position[:, None] - torch.arange(1, BIN_COUNT + 1)).abs()).clamp(min=0)
