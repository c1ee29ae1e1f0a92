import shutil
from pathlib import Path

import pytest
import torch

from benchmarks.random_models import WRITERS
from modeling.neural.backbones import load_backbone, load_encoder
from modeling.settings import Settings


class RandomBackbone:
    """A small random backbone in the published file layout, loaded in float32 on the best device."""

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

    def __init__(self, name: str, directory: Path) -> None:
        self.directory = directory
        self.settings = Settings(backbone=name, models=WRITERS[name](directory))

    def load_encoder(self):
        return load_encoder(self.settings, self.device, torch.float32)

    def load_backbone(self):
        return load_backbone(self.settings, self.device, torch.float32)

    def load_all(self):
        return self.load_encoder(), self.load_backbone()


@pytest.fixture
def write_backbone(tmp_path):
    """Return a factory that writes a backbone's files. Each test has its own copy, and may modify it."""
    # TF32 would round a convolution's float32 inputs to a 10-bit mantissa.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield lambda name: RandomBackbone(name, tmp_path / "models")
    shutil.rmtree(tmp_path / "models", ignore_errors=True)
