"""Audio decoding, waveforms, quality checks, silence detection and duplicate matching."""

from modeling.audio.waveform import decode

__all__ = ["decode"]
