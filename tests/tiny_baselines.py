"""Tiny random encoders for the SSL model, and recordings that have transcripts."""

import string
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from modeling.labels import CLASSES
from modeling.records import Sample
from tests.tiny_models import write_tone_samples

TRANSCRIPTS = {"HC": "a boy takes cookies", "MCI": "um well um", "AD": "不知道"}


def write_tiny_ssl(directory: Path) -> dict[str, str]:
    """Write four encoders in the layouts of the paper's, and return them as `SslSettings.models`."""
    import torch
    import transformers

    letters = [*string.ascii_lowercase, *"不知道"]
    vocabulary = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *letters,
        *(f"##{letter}" for letter in letters),
    ]
    tokenizer = transformers.BertTokenizer(vocab={word: id for id, word in enumerate(vocabulary)})
    size_options = {"num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 32}
    speech_options = {
        "conv_dim": (16,) * 3,
        "conv_kernel": (20, 8, 4),
        "conv_stride": (20, 4, 4),
        "vocab_size": 8,
    }
    speech_options |= {
        "num_conv_pos_embeddings": 4,
        "num_conv_pos_embedding_groups": 2,
        "feat_extract_norm": "layer",
    }
    text_config = transformers.BertConfig(
        vocab_size=len(vocabulary), hidden_size=16, max_position_embeddings=64, **size_options
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        models = {
            "speech_zh": transformers.Wav2Vec2ForCTC(
                transformers.Wav2Vec2Config(
                    hidden_size=24, do_stable_layer_norm=True, **size_options, **speech_options
                )
            ),
            "text_zh": transformers.BertForMaskedLM(text_config),
            "speech_en": transformers.WavLMModel(
                transformers.WavLMConfig(hidden_size=16, **size_options, **speech_options)
            ),
            "text_en": transformers.BertModel(text_config),
        }
    for role, model in models.items():
        if role.startswith("text"):
            model.save_pretrained(directory / role)
            tokenizer.save_pretrained(directory / role)
            continue
        model.config.save_pretrained(directory / role)
        transformers.Wav2Vec2FeatureExtractor().save_pretrained(directory / role)
        # The legacy pickle format, with the legacy tensor names of weight normalisation.
        weights = {
            name.replace("parametrizations.weight.original0", "weight_g").replace(
                "parametrizations.weight.original1", "weight_v"
            ): tensor
            for name, tensor in model.state_dict().items()
        }
        torch.save(weights, directory / role / "pytorch_model.bin")
    return {role: str(directory / role) for role in models}


def write_transcribed_samples(
    directory: Path, name: str, count: int, *, classes: Sequence[str] = CLASSES
) -> list[Sample]:
    """Write recordings whose pitch and transcript each encode their label."""
    samples = write_tone_samples(directory, name, count, classes=classes)
    return [replace(sample, transcript=TRANSCRIPTS[sample.label]) for sample in samples]
