"""Instantiate the backbones of `modeling.pretrained.catalog`, importing each module on demand."""

from pkgutil import resolve_name

import torch

from modeling.neural.backbones.base import Backbone, Encoder
from modeling.pretrained.catalog import BACKBONES
from modeling.settings import Settings


def load_encoder(settings: Settings, device: torch.device, dtype: torch.dtype) -> Encoder:
    path = BACKBONES[settings.backbone].encoder
    assert path, f"backbone {settings.backbone!r} has no audio encoder"
    encoder: Encoder = resolve_name(path)(settings.models, device, dtype)
    return encoder.eval().requires_grad_(False)


def load_backbone(settings: Settings, device: torch.device, dtype: torch.dtype) -> Backbone:
    backbone: Backbone = resolve_name(BACKBONES[settings.backbone].backbone)(settings.models, device, dtype)
    return backbone.eval().requires_grad_(False)
