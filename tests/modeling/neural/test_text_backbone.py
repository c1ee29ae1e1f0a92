from dataclasses import replace
from pathlib import Path

import pytest
import torch
from transformers import AutoTokenizer

from modeling.errors import InvalidStateError
from modeling.labels import CLASSES
from modeling.neural.prediction import load
from modeling.neural.training import train
from modeling.prompts import build_prompt
from modeling.records import Sample
from tests.tiny_baselines import TRANSCRIPTS

pytestmark = pytest.mark.slow


def create_text_samples(name, count):
    """Return samples whose audio files do not exist."""
    return [
        Sample(id=id, participant=id, audio=Path("absent.wav"), label=label, transcript=TRANSCRIPTS[label])
        for id, label in ((f"{name}-{index}", CLASSES[index % 3]) for index in range(count))
    ]


@pytest.fixture(scope="module")
def settings(tiny_settings):
    models = {"language_model": tiny_settings.models["language_model"]}
    return replace(tiny_settings, backbone="text", models=models, objective="classification", epochs=6)


@pytest.fixture(scope="module")
def predictor(settings, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    train(create_text_samples("train", 9), create_text_samples("dev", 3), settings, directory)
    return load(directory)


def test_learns_without_audio(predictor):
    test = [replace(sample, label=None) for sample in create_text_samples("test", 3)]
    assert tuple(prediction.label for prediction in predictor.predict(test)) == CLASSES


@pytest.mark.parametrize("text", ["", "嗯，um… " * 200])
def test_prompt_matches_chat_template(settings, predictor, text):
    sample = replace(create_text_samples("test", 1)[0], transcript=text)
    chat = [{"role": "system", "content": build_prompt(sample)}, {"role": "user", "content": text}]
    tokenizer = AutoTokenizer.from_pretrained(settings.models["language_model"])
    tokens = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    model = predictor.model
    embeddings = model.embed_example(
        model.create_example(sample, predictor.feature_cache.prepare_features(sample), with_target=False)
    )
    assert torch.equal(embeddings, model.backbone.embed_tokens(torch.tensor(tokens, device=model.device)))


def test_missing_or_overlong_transcript(predictor):
    texts = [None, "a" * 5000, ""]
    test = [
        replace(s, transcript=text) for s, text in zip(create_text_samples("test", 3), texts, strict=True)
    ]
    missing, overlong, empty = predictor.predict(test)
    assert "no transcript" in missing.error
    assert "positions" in overlong.error
    assert empty.label in CLASSES


def test_changed_transcript_prevents_reuse(settings, tmp_path):
    train_samples, dev, one_epoch = (
        create_text_samples("train", 3),
        create_text_samples("dev", 1),
        replace(settings, epochs=1),
    )
    train(train_samples, dev, one_epoch, tmp_path)
    with pytest.raises(InvalidStateError, match="another run"):
        train(train_samples, [replace(dev[0], transcript="corrected")], one_epoch, tmp_path)
