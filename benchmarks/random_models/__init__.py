"""The 7B backbones with random weights, in the published file layouts: small for tests, or full size.

Tensor names are written out here, independently of the loaders under test.
"""

from benchmarks.random_models import kimi_audio, qwen_omni, salmonn

# Each writes into a directory, and returns the corresponding `Settings.models`.
WRITERS = {
    "kimi-audio": kimi_audio.write_backbone,
    "salmonn": salmonn.write_backbone,
    "qwen2.5-omni": qwen_omni.write_backbone,
}
