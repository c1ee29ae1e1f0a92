"""Tiny random models in the published layouts, and synthetic recordings to train them on."""

import wave
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from modeling.audio.waveform import SAMPLE_RATE
from modeling.labels import CLASSES
from modeling.records import Sample

PITCHES = {"HC": 250, "MCI": 1000, "AD": 4000}
TARGETS = {"HC": "Fluent. Conclusion: HC", "MCI": "Some pauses. Conclusion: MCI", "AD": "Conclusion: AD"}
CHAT_TEMPLATE = "{% for message in messages %}<|start|>{{ message.content }}<|end|>{% endfor %}<|start|>"


def write_tiny_compact(directory: Path, *, max_positions: int = 4096) -> dict[str, str]:
    """Write a Whisper and a byte-level language model, and return them as `Settings.models`."""
    # Imported here, so that tests that only need recordings do not import torch.
    import tokenizers
    import torch
    import transformers

    whisper, language_model = directory / "whisper", directory / "language-model"
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    byte_tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({char: id for id, char in enumerate(alphabet)}, [])
    )
    byte_tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    byte_tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=byte_tokenizer,
        bos_token="<|start|>",
        eos_token="<|end|>",
        chat_template=CHAT_TEMPLATE,
    )
    tokenizer.save_pretrained(language_model)
    transformers.WhisperFeatureExtractor().save_pretrained(whisper)

    whisper_config = transformers.WhisperConfig(
        d_model=32,
        encoder_layers=1,
        encoder_attention_heads=2,
        encoder_ffn_dim=32,
        decoder_layers=1,
        decoder_attention_heads=2,
        decoder_ffn_dim=32,
        init_std=0.2,
    )
    language_config = transformers.LlamaConfig(
        vocab_size=len(tokenizer) + 6,  # Published embedding tables are padded too.
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        attention_bias=True,
        max_position_embeddings=max_positions,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        # Large enough that the next token depends on the context.
        initializer_range=0.15,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.WhisperModel(whisper_config).save_pretrained(whisper)
        model = transformers.LlamaForCausalLM(language_config)
        for name, parameter in model.named_parameters():
            if name.endswith("bias"):  # Zero biases would hide errors in bias handling.
                torch.nn.init.normal_(parameter, std=0.1)
        model.save_pretrained(language_model)
    return {"encoder": str(whisper), "language_model": str(language_model)}


def write_tone(path: Path, pitch: float, *, seconds: float = 1, delay: float = 0, seed: int = 0) -> Path:
    """Write low-level noise and a tone of `pitch` Hz that starts after `delay` seconds."""
    times = np.arange(int((delay + seconds) * SAMPLE_RATE)) / SAMPLE_RATE
    waveform = 0.01 * np.random.default_rng(seed).standard_normal(len(times))
    waveform += 0.3 * np.sin(2 * np.pi * pitch * times) * (times >= delay)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((waveform * 32767).astype("<i2").tobytes())
    return path


def write_tone_samples(
    directory: Path, name: str, count: int, *, classes: Sequence[str] = CLASSES, delay: float = 0
) -> list[Sample]:
    """Write recordings of varying duration whose pitch encodes their label, one per participant."""
    directory.mkdir(parents=True, exist_ok=True)
    samples = []
    for index in range(count):
        id, label = f"{name}-{index}", classes[index % len(classes)]
        rng = np.random.default_rng(list(id.encode()))
        seconds, seed = rng.uniform(2, 4), int(rng.integers(2**31))
        audio = write_tone(directory / f"{id}.wav", PITCHES[label], seconds=seconds, delay=delay, seed=seed)
        samples.append(
            Sample(
                id=id,
                participant=id,
                audio=audio,
                language="en",
                classes=tuple(classes),
                label=label,
                target=TARGETS[label],
                cache=directory / "cache" / id,
            )
        )
    return samples
