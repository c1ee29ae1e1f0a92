"""Signal processing that can differ between two releases of one recording."""

import numpy as np

from modeling.audio.waveform import SAMPLE_RATE

WINDOW = 512


def add_noise(samples, random, snr_db):
    """Add pink noise and mains hum."""
    spectrum = np.fft.rfft(random.normal(size=1 << len(samples).bit_length()))
    hiss = np.fft.irfft(spectrum / np.sqrt(np.linspace(0.02, 1, len(spectrum))))[: len(samples)]
    noise = hiss / hiss.std() + np.sin(2 * np.pi * 60 / SAMPLE_RATE * np.arange(len(samples)))
    return (samples + noise / noise.std() * samples.std() * 10 ** (-snr_db / 20)).astype(np.float32)


def reduce_noise(samples, strength):
    """Spectral subtraction, with the noise taken from the quietest frames."""
    hop = WINDOW // 2
    frames = np.lib.stride_tricks.sliding_window_view(samples, WINDOW)[::hop]
    spectra = np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1].astype(np.float32))
    magnitudes = np.abs(spectra) + 1e-9
    noise = magnitudes[np.argsort(magnitudes.sum(axis=1))[: len(magnitudes) // 10]].mean(axis=0)
    frames = np.fft.irfft(spectra * np.maximum(1 - strength * noise / magnitudes, 0.03))
    return (frames[1:, :hop] + frames[:-1, hop:]).ravel()


def resample_signal(samples, rate):
    """Resample to `rate` and back, which removes the higher frequencies."""
    size = 1 << len(samples).bit_length()
    return np.fft.irfft(np.fft.rfft(samples, size)[: size * rate // SAMPLE_RATE // 2], size)[: len(samples)]


def reprocess_samples(samples, random):
    """Denoise, downsample, trim up to 4 s from each end, and apply a drifting gain."""
    samples = resample_signal(
        reduce_noise(samples, random.uniform(1, 3)), random.choice([8000, 11025, 16000])
    )
    head, tail = random.integers(1, 4 * SAMPLE_RATE, 2)
    samples = samples[head:-tail]
    drift = np.interp(np.linspace(0, 9, len(samples)), range(10), random.uniform(0.5, 1, 10))
    return (samples * drift / np.abs(samples).max() * random.uniform(0.1, 0.9)).astype(np.float32)
