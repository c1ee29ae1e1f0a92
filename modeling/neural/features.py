"""A cache of frozen audio features, keyed by the audio's content, the encoder and the precision."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from modeling.audio import waveform as audio
from modeling.errors import InvalidInputError, UserFacingError
from modeling.messages import _
from modeling.neural.backbones import load_encoder
from modeling.neural.backbones.base import Encoder, Features
from modeling.neural.storage import write_tensors
from modeling.pretrained.catalog import BACKBONES
from modeling.records import Sample
from modeling.settings import Settings

# Increment this when a change to an encoder invalidates the cached features.
CACHE_VERSION = 1

# Features are loaded at each use, so that a corpus does not have to fit in memory.
FeatureLoader = Callable[[], Features]


class InvalidRecordingError(InvalidInputError):
    """One recording cannot be processed. The others are unaffected."""


class FeatureCache(ABC):
    def __init__(self, name: str, models: Iterable[str], device: torch.device, dtype: torch.dtype) -> None:
        self.name, self.device, self.dtype = name, device, dtype
        self.encoder_key = json.dumps([CACHE_VERSION, name, list(map(_describe_model, models)), str(dtype)])

    @cached_property
    @abstractmethod
    def encoder(self) -> Encoder:
        """Loaded on the first cache miss."""

    def prepare_features(self, sample: Sample) -> FeatureLoader:
        """Encode `sample` on a cache miss, and return a function that loads its features to the device."""
        try:
            key = hashlib.sha256((self.encoder_key + sample.hash_audio()).encode()).hexdigest()[:24]
            path = sample.cache / f"{self.name}-{key}.safetensors" if sample.cache else None
            if path and _is_valid_safetensors(path):
                return partial(load_file, path, str(self.device))
            waveform = audio.decode(sample.audio)
        except UserFacingError as error:
            raise InvalidRecordingError(str(error)) from error
        if not len(waveform):
            raise InvalidRecordingError(_("The recording is empty."))
        encoder = self.encoder
        with torch.no_grad():
            features = {name: tensor.cpu() for name, tensor in encoder.encode(waveform).items()}
        if not all(tensor.isfinite().all() for tensor in features.values()):
            raise InvalidRecordingError(_("The recording's audio features contain NaN or infinite values."))
        if path:
            write_tensors(path, features)
            return partial(load_file, path, str(self.device))
        return partial(_move_features, features, self.device)


class BackboneFeatureCache(FeatureCache):
    """The inputs of `settings.backbone`: audio features, or the UTF-8 transcript for a text backbone."""

    def __init__(self, settings: Settings, device: torch.device, dtype: torch.dtype) -> None:
        roles = BACKBONES[settings.backbone].roles
        models = [name for role, name in settings.models.items() if roles[role].affects_features]
        super().__init__(settings.backbone, models, device, dtype)
        self.settings = settings

    @cached_property
    def encoder(self) -> Encoder:
        return load_encoder(self.settings, self.device, self.dtype)

    def prepare_features(self, sample: Sample) -> FeatureLoader:
        if self.settings.accepts_audio:
            return super().prepare_features(sample)
        utf8 = torch.tensor(list(get_transcript(sample).encode()), dtype=torch.uint8)
        return lambda: {"transcript": utf8}


def get_transcript(sample: Sample) -> str:
    if sample.transcript is None:
        raise InvalidRecordingError(_("The recording has no transcript."))
    return sample.transcript


def _move_features(features: Features, device: torch.device) -> Features:
    return {name: tensor.to(device) for name, tensor in features.items()}


def _describe_model(name: str) -> list[object]:
    """Return `name` and, if it is a directory, each file's size and mtime, which change on replacement."""
    files = sorted(path for path in Path(name).rglob("*") if path.is_file())
    return [name, *((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files)]


def _is_valid_safetensors(path: Path) -> bool:
    with suppress(OSError, SafetensorError), safe_open(path, "pt"):
        return True
    return False
