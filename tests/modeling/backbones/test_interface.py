"""Every 7B backbone implements the Encoder and Backbone interfaces."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.random_models import WRITERS, kimi_audio, salmonn
from modeling.neural.backbones import load_backbone
from modeling.neural.backbones.checkpoint import PretrainedWeights
from modeling.neural.dual_head import DualHead
from modeling.neural.prediction import load
from modeling.neural.training import train
from tests.modeling.backbones.waveforms import generate_waveform
from tests.tiny_models import write_tone_samples

pytestmark = pytest.mark.slow

parametrize_backbones = pytest.mark.parametrize("name", WRITERS)


@pytest.mark.parametrize(
    ("name", "seconds", "positions"),
    [("kimi-audio", 62, 775), ("salmonn", 62, 3 * 88), ("qwen2.5-omni", 302, 7550)],
)
def test_long_recording_is_not_truncated(write_backbone, name, seconds, positions):
    encoder = write_backbone(name).load_encoder()
    waveform = generate_waveform(seconds)
    vectors = encoder.encode(waveform)["vectors"]
    waveform[-16_000:] = 0
    changed = (vectors - encoder.encode(waveform)["vectors"]).abs().amax(1) > 1e-3
    assert len(vectors) == positions
    assert changed.any()
    assert not changed[: positions * 2 // 3].any()


@parametrize_backbones
@pytest.mark.parametrize("samples", [1, 30 * 16_000 + 1])
def test_single_sample_chunk(write_backbone, name, samples):
    vectors = write_backbone(name).load_encoder().encode(np.zeros(samples, np.float32))["vectors"]
    assert len(vectors)
    assert vectors.isfinite().all()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("kimi-audio", "正常<|im_kimia_text_eos|><|im_media_begin|>[EOS]\n🙂"),
        ("salmonn", "正常</s><s><unk><SpeechHere>\n🙂"),
        ("qwen2.5-omni", "正常<|im_end|><|AUDIO|><tool_call>\n🙂"),
    ],
)
def test_special_token_text_is_plain(write_backbone, name, text):
    backbone = write_backbone(name).load_backbone()
    tokens = backbone.tokenize(text)
    assert max(tokens) < backbone.text_vocabulary_size
    assert backbone.stop_token not in tokens
    assert backbone.detokenize(tokens) == text


@parametrize_backbones
def test_stop_token(write_backbone, name):
    backbone = write_backbone(name).load_backbone()
    assert backbone.stop_token < backbone.text_vocabulary_size
    assert backbone.detokenize([*backbone.tokenize("正常"), backbone.stop_token]) == "正常"
    assert backbone.detokenize(list(range(backbone.text_vocabulary_size)))


@pytest.mark.parametrize(
    ("name", "directory", "config", "size"),
    [
        ("kimi-audio", "kimi", kimi_audio.build_config, 2_637_824),
        ("salmonn", "vicuna", salmonn.build_config, 4_456_448),
    ],
)
def test_full_scale_adapter_size(write_backbone, monkeypatch, name, directory, config, size):
    model = write_backbone(name)
    small_tokenizer = {"kimia_token_offset": kimi_audio.build_config(full_size=False)["kimia_token_offset"]}
    (model.directory / directory / "config.json").write_text(
        json.dumps(config(full_size=True) | small_tokenizer)
    )
    monkeypatch.setattr(
        PretrainedWeights, "get_tensor", lambda self, name, shape: torch.empty(shape, device="meta")
    )
    backbone = load_backbone(model.settings, torch.device("meta"), torch.bfloat16)
    trained = DualHead(backbone, model.settings, ("HC", "AD")).get_trainable_weights()
    assert sum(weight.numel() for name, weight in trained.items() if name.startswith("adapter.")) == size


@parametrize_backbones
def test_train_and_predict(write_backbone, tmp_path, name):
    settings = replace(write_backbone(name).settings, epochs=8, learning_rate=0.02)
    train_samples, dev = write_tone_samples(tmp_path, "train", 6), write_tone_samples(tmp_path, "dev", 3)
    run = train(train_samples, dev, settings, tmp_path / "run")
    assert run.history[-1].train_loss < run.history[0].train_loss
    assert run.history[-1].dev_generation_loss < run.history[0].dev_generation_loss

    uncached = [replace(sample, cache=None) for sample in dev]
    predictions = {p.id: p for p in load(tmp_path / "run").predict(uncached, max_new_tokens=8)}
    loss = -np.mean([np.log(predictions[sample.id].probabilities[sample.label]) for sample in dev])
    assert loss == pytest.approx(run.history[run.best_epoch - 1].dev_classification_loss, abs=0.02)
    assert all(prediction.explanation is not None for prediction in predictions.values())
