import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

from modeling.errors import InsufficientMemoryError, InvalidInputError
from modeling.labels import BINARY
from modeling.neural import cuda_graph, generation, prediction
from modeling.neural.generation import Completion
from modeling.neural.kv_cache import compute_bytes_per_position
from modeling.neural.prediction import load
from modeling.neural.training import train
from modeling.runs import WEIGHTS_FILE_NAME
from tests.modeling.neural.reference_model import ReferenceModel
from tests.tiny_models import write_tiny_compact, write_tone, write_tone_samples

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run_directory(tiny_settings, tone_splits, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("run")
    train(*tone_splits, replace(tiny_settings, epochs=10), run_directory)
    return run_directory


@pytest.fixture
def predictor(run_directory):
    return load(run_directory)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    samples = write_tone_samples(tmp_path_factory.mktemp("test"), "test", 9)
    return [replace(sample, instruction="Talk. " * (index % 4)) for index, sample in enumerate(samples)]


def index_by_id(predictions):
    return {prediction.id: prediction for prediction in predictions}


def force_output(predictor, text):
    """Force the output layer to generate `text` and the stop token, for any input."""
    backbone = predictor.model.backbone
    tokens = iter([*backbone.tokenize(text), backbone.stop_token])
    return predictor.model.output_layer.register_forward_hook(
        lambda layer, inputs, logits: logits.index_fill(
            1, torch.tensor(next(tokens), device=logits.device), 1e9
        )
    )


def test_merged_batches_match_reference(tiny_settings, run_directory, predictor, samples):
    reference = ReferenceModel(tiny_settings, load_file(run_directory / WEIGHTS_FILE_NAME))
    predictions = index_by_id(predictor.predict(samples, max_new_tokens=60))
    assert not any("lora" in name for name, _ in predictor.model.named_parameters())
    # Some rows must leave the batch before others.
    assert {prediction.cut for prediction in predictions.values()} == {True, False}
    for sample in samples:
        assert predictions[sample.id].explanation == reference.generate_explanation(sample, 60)
        assert predictions[sample.id].probabilities == pytest.approx(
            reference.compute_probabilities(sample), abs=1e-5
        )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_graph_matches_eager(predictor, samples, monkeypatch):
    assert cuda_graph.can_use_cuda_graph(predictor.model.decoder)
    monkeypatch.setattr(cuda_graph, "STEPS_PER_CAPTURE", 7)
    graph_results = index_by_id(predictor.predict(samples, max_new_tokens=60))
    monkeypatch.setattr(generation, "can_use_cuda_graph", lambda decoder: False)
    assert index_by_id(predictor.predict(samples, max_new_tokens=60)) == graph_results


def test_completions_are_streamed(predictor, samples):
    steps, steps_when_done = [], {}
    predictor.model.output_layer.register_forward_hook(lambda *_: steps.append(1))

    def record_progress(progress):
        steps_when_done[progress.stage, progress.step] = len(steps)

    list(predictor.predict(samples, max_new_tokens=60, on_progress=record_progress))
    assert steps_when_done["predicting", 1] < steps_when_done["predicting", len(samples)] == 61


def test_class_is_independent_of_batch(predictor, samples):
    batched = index_by_id(predictor.predict(samples, max_new_tokens=2))
    for sample in samples:
        [single] = predictor.predict([replace(sample, label=None, target=None)], explain=False)
        assert single.explanation is None
        assert single.probabilities == pytest.approx(batched[sample.id].probabilities, abs=1e-6)


def test_batches_fit_memory_budget(predictor, samples, monkeypatch):
    expected = index_by_id(predictor.predict(samples, max_new_tokens=20))
    batches, generate_batch = [], prediction.generate_batch

    def record_batch(model, batch, limit):
        batches.append([example.length for example in batch])
        return generate_batch(model, batch, limit)

    assert compute_bytes_per_position(predictor.model.decoder) == 2 * 2 * 32 * 4
    monkeypatch.setattr(prediction, "generate_batch", record_batch)
    monkeypatch.setattr(prediction, "get_kv_cache_budget", lambda device: 500 * 512)
    assert index_by_id(predictor.predict(samples, max_new_tokens=20)) == expected
    lengths = [length for batch in batches for length in batch]
    assert lengths == sorted(lengths, reverse=True)
    assert all(len(batch) * (batch[0] + 20) <= 500 for batch in batches)
    assert 1 < len(batches) < len(samples)


def test_default_token_limit(predictor, samples):
    text = "".join(chr(0x4E00 + index) for index in range(562))
    assert len(predictor.model.backbone.tokenize(text)) == 3 * 562
    force_output(predictor, text)
    [result] = predictor.predict(samples[:1])
    assert (result.explanation, result.cut) == (text, False)


@pytest.mark.parametrize(("limit", "expected"), [(5, ("abcde", False)), (4, ("abcd", True))])
def test_truncation_flag(predictor, samples, limit, expected):
    force_output(predictor, "abcde")
    [result] = predictor.predict(samples[:1], max_new_tokens=limit)
    assert (result.explanation, result.cut) == expected


def test_truncation_drops_partial_character(predictor, samples):
    force_output(predictor, "结论")
    [result] = predictor.predict(samples[:1], max_new_tokens=5)
    assert (result.explanation, result.cut) == ("结", True)


def test_truncation_at_max_positions(predictor, samples):
    predictor.model.backbone.max_positions = predictor._create_example(samples[0]).length + 3
    force_output(predictor, "abcde")
    [result] = predictor.predict(samples[:1])
    assert (result.explanation, result.cut) == ("abc", True)


def test_loop_is_truncated():
    completion = Completion(max_tokens=2048)
    while completion.append_token(len(completion.tokens) % 10, stop_token=-1):
        pass
    assert (len(completion.tokens), completion.is_truncated) == (84, True)


def test_non_text_tokens_are_excluded(predictor, samples):
    expected = list(predictor.predict(samples[:1], max_new_tokens=8))
    non_text_token = torch.tensor(
        predictor.model.backbone.text_vocabulary_size, device=predictor.model.device
    )
    predictor.model.output_layer.register_forward_hook(
        lambda _, __, logits: logits.index_fill(1, non_text_token, 1e9)
    )
    assert list(predictor.predict(samples[:1], max_new_tokens=8)) == expected


@pytest.mark.parametrize(
    ("text", "contradicts"), [("Conclusion: HC", False), ("Conclusion: AD", True), ("Slow speech.", False)]
)
def test_contradiction_flag(predictor, samples, text, contradicts):
    force_output(predictor, text)
    [result] = predictor.predict(samples[:1])
    assert (result.label, result.contradicts) == ("HC", contradicts)


def test_generation_only_label(tiny_settings, tone_splits, samples, tmp_path):
    run = train(*tone_splits, replace(tiny_settings, objective="generation", epochs=1), tmp_path)
    assert run.history[0].dev_accuracy is None
    predictor = load(tmp_path)
    for text, label in (("Conclusion: MCI", "MCI"), ("Slow speech.", None)):
        with force_output(predictor, text):
            [result] = predictor.predict(samples[:1], explain=False)
        assert (result.probabilities, result.label, result.explanation) == (None, label, text)


def test_binary_classification_run(tiny_settings, samples, tmp_path):
    data = [write_tone_samples(tmp_path, name, 2, classes=BINARY) for name in ("train", "dev")]
    train(*data, replace(tiny_settings, objective="classification", epochs=1), tmp_path)
    [result] = load(tmp_path).predict(samples[:1])
    assert (result.explanation, tuple(result.probabilities)) == (None, BINARY)


def test_invalid_recordings_are_isolated(predictor, samples, tmp_path):
    (tmp_path / "text.wav").write_text("not audio")
    write_tone(tmp_path / "long.wav", 300, seconds=60)
    predictor.model.backbone.max_positions = 300
    invalid_samples = [
        replace(samples[0], id=name, audio=tmp_path / f"{name}.wav") for name in ("text", "long", "absent")
    ]
    reports = []
    results = index_by_id(
        predictor.predict([*invalid_samples, *samples[:2]], max_new_tokens=2, on_progress=reports.append)
    )
    assert {id for id, result in results.items() if result.error} == {"text", "long", "absent"}
    assert {id for id, result in results.items() if result.label} == {"test-0", "test-1"}
    assert "300" in results["long"].error
    assert (reports[-1].step, reports[-1].total) == (5, 5)


def test_predict_audio_file(predictor, samples, tmp_path):
    assert predictor(str(samples[2].audio), language="en").label == "AD"
    with pytest.raises(InvalidInputError, match="cannot be read"):
        predictor(tmp_path / "absent.wav")


def test_load_with_moved_models(run_directory, predictor, samples, tmp_path):
    moved = load(run_directory, models=write_tiny_compact(tmp_path))
    assert str(tmp_path) in moved.model.backbone.language_model.name_or_path
    assert list(moved.predict(samples, explain=False)) == list(predictor.predict(samples, explain=False))


def test_incomplete_run(run_directory, tmp_path):
    with pytest.raises(InvalidInputError, match="finished run"):
        load(tmp_path)
    shutil.copytree(run_directory, tmp_path, dirs_exist_ok=True)
    save_file(
        {n: w for n, w in load_file(run_directory / WEIGHTS_FILE_NAME).items() if n != "head.bias"},
        tmp_path / WEIGHTS_FILE_NAME,
    )
    with pytest.raises(InvalidInputError, match="do not fit"):
        load(tmp_path)


def test_gpu_out_of_memory(predictor, samples):
    def raise_out_of_memory(*arguments):
        raise torch.OutOfMemoryError

    predictor.model.output_layer.register_forward_hook(raise_out_of_memory)
    with pytest.raises(InsufficientMemoryError, match="GPU ran out of memory"):
        list(predictor.predict(samples))
