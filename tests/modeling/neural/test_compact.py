import csv
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from modeling.audio.waveform import SAMPLE_RATE
from modeling.errors import ConfigurationError
from modeling.labels import CLASSES
from modeling.neural.backbones import load_backbone, load_encoder
from modeling.neural.prediction import load
from modeling.neural.training import train
from modeling.records import Sample
from modeling.runs import WEIGHTS_FILE_NAME
from modeling.settings import Settings
from tests.modeling.neural.reference_model import CPU, ReferenceModel
from tests.shared import DATA, needs_shared_data
from tests.tiny_models import TARGETS, write_tiny_compact

pytestmark = pytest.mark.slow


def generate_noise(seconds):
    return np.random.default_rng(0).normal(0, 0.1, round(seconds * SAMPLE_RATE)).astype(np.float32)


@pytest.fixture(scope="module")
def encoder(tiny_settings):
    return load_encoder(tiny_settings, CPU, torch.float32)


def test_full_window_matches_whisper(encoder):
    mel = encoder.mel(generate_noise(30), sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
    frames = encoder.whisper(mel).last_hidden_state[0]
    assert_close(encoder.encode(generate_noise(30))["audio"], frames.view(150, 10, -1).mean(1))


@pytest.mark.parametrize(("seconds", "positions"), [(0.001, 1), (1, 5), (30.01, 151), (180, 900)])
def test_position_count(encoder, seconds, positions):
    assert len(encoder.encode(generate_noise(seconds))["audio"]) == positions


def test_special_token_text_is_plain(tiny_settings):
    backbone = load_backbone(tiny_settings, CPU, torch.float32)
    tokens = backbone.tokenize("结论 <|end|> .")
    assert backbone.stop_token not in tokens
    assert backbone.detokenize(tokens) == "结论 <|end|> ."


def test_missing_chat_template(tmp_path):
    models = write_tiny_compact(tmp_path)
    Path(models["language_model"], "chat_template.jinja").unlink()
    backbone = load_backbone(Settings(models=models), CPU, torch.float32)
    assert backbone.detokenize(backbone.closing_tokens) == "\nAnswer:\n"


def test_missing_tensor(tmp_path):
    models = write_tiny_compact(tmp_path)
    file = Path(models["language_model"], "model.safetensors")
    save_file({name: w.clone() for name, w in load_file(file).items() if name != "model.norm.weight"}, file)
    with pytest.raises(ConfigurationError, match=r"model\.norm\.weight"):
        load_backbone(Settings(models=models), CPU, torch.float32)


def test_wrong_model_types(tmp_path):
    models = write_tiny_compact(tmp_path)
    with pytest.raises(ConfigurationError, match="must be a Whisper"):
        load_encoder(Settings(models={"encoder": models["language_model"]}), CPU, torch.float32)
    gpt2 = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=8, n_head=1, n_layer=1))
    gpt2.save_pretrained(models["language_model"])
    with pytest.raises(ConfigurationError, match="Llama or Qwen"):
        load_backbone(Settings(models=models), CPU, torch.float32)


@needs_shared_data
def test_default_models_learn_real_speech(tmp_path, monkeypatch):
    corpus = DATA / "speechocean762"
    with (corpus / "manifest.csv").open() as file:
        speakers = list(csv.DictReader(file))[::20]
    training, dev = (
        [
            Sample(
                id=row["recording_id"],
                participant=row["participant_id"],
                audio=corpus / row["audio"],
                language="en",
                label=label,
                target=TARGETS[label],
            )
            for label in CLASSES
            for row in [next(row for row in speakers if (row["label"], row["split"]) == (label, split))]
        ]
        for split in ("train", "test")
    )
    monkeypatch.delenv("COGREVIEW_PRECISION", raising=False)
    # At the default projector rate, single-sample steps amplify rounding differences into loss spikes.
    settings = Settings(epochs=3, batch_size=1, projector_learning_rate=1e-4)
    run = train(training, dev, settings, tmp_path)
    # After nine steps, the sign of the dev loss change still depends on the precision and the seed.
    assert run.history[-1].train_loss < run.history[0].train_loss - 0.4

    monkeypatch.setenv("COGREVIEW_PRECISION", "float32")
    predictions = {p.id: p for p in load(tmp_path).predict(dev, max_new_tokens=8)}
    reference = ReferenceModel(settings, load_file(tmp_path / WEIGHTS_FILE_NAME))
    for sample in dev[:2]:
        assert predictions[sample.id].explanation == reference.generate_explanation(sample, 8)
        assert predictions[sample.id].probabilities == pytest.approx(
            reference.compute_probabilities(sample), abs=1e-4
        )
