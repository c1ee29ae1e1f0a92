import pytest
import torch

from modeling.settings import Settings
from tests.tiny_models import write_tiny_compact, write_tone_samples


@pytest.fixture(scope="module")
def tiny_settings(tmp_path_factory):
    """Settings for tiny random models, in float32 so that two paths can be compared closely."""
    models = write_tiny_compact(tmp_path_factory.mktemp("models"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COGREVIEW_PRECISION", "float32")
        # TF32 would round a convolution's float32 inputs to a 10-bit mantissa.
        patch.setattr(torch.backends.cudnn, "allow_tf32", False)
        yield Settings(models=models, epochs=3, learning_rate=1e-2, projector_learning_rate=5e-3)


@pytest.fixture(scope="module")
def tone_splits(tmp_path_factory):
    """A training and a dev split."""
    directory = tmp_path_factory.mktemp("tones")
    return write_tone_samples(directory, "train", 10), write_tone_samples(directory, "dev", 6)
