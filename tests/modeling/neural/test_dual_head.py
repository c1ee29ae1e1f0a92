from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from modeling.labels import BINARY, CLASSES
from modeling.neural.backbones import load_backbone
from modeling.neural.dual_head import DualHead
from modeling.neural.features import BackboneFeatureCache
from tests.modeling.neural.reference_model import CPU, ReferenceModel

pytestmark = pytest.mark.slow


def create_perturbed_model(settings, dtype=torch.float32):
    """Perturb the trainable weights, because a new adapter is the identity and would hide errors."""
    torch.manual_seed(0)
    model = DualHead(load_backbone(settings, CPU, dtype), settings, CLASSES)
    model.set_trainable_weights(
        {name: w + 0.05 * torch.randn_like(w) for name, w in model.get_trainable_weights().items()}
    )
    return model


@pytest.fixture
def model(tiny_settings):
    return create_perturbed_model(tiny_settings)


@pytest.fixture
def create_examples(tiny_settings, model):
    feature_cache = BackboneFeatureCache(tiny_settings, CPU, torch.float32)
    return lambda *samples: [
        model.create_example(s, feature_cache.prepare_features(s), with_target=True) for s in samples
    ]


def compute_gradients(model, loss):
    model.zero_grad()
    loss.backward()
    return {name: weight.grad.clone() for name, weight in model.get_trainable_weights().items()}


def test_class_logits_ignore_target(model, create_examples, tone_splits):
    first, second = (
        model(create_examples(replace(tone_splits[0][0], target=text))) for text in ("HC", "痴呆，AD. " * 9)
    )
    assert_close(first.class_logits, second.class_logits)
    assert first.generation_loss != second.generation_loss


def test_outputs_ignore_other_sequences(model, create_examples, tone_splits):
    short, long = create_examples(
        tone_splits[0][0], replace(tone_splits[0][1], instruction="Talk. " * 20, target="Long. " * 30)
    )
    single, batched = model([short]), model([long, short])
    assert_close(batched.class_logits[1], single.class_logits[0])
    assert_close(batched.loss[1], single.loss[0])


def test_loss_and_gradients_match_reference(tiny_settings, model, create_examples, tone_splits):
    reference = ReferenceModel(tiny_settings, model.get_trainable_weights())
    batch = tone_splits[0][:4]
    actual, expected = (
        model(create_examples(*batch)).loss,
        torch.stack([reference.compute_loss(sample) for sample in batch]),
    )
    assert_close(actual, expected)
    assert_close(
        compute_gradients(model, actual.mean()),
        compute_gradients(reference, expected.mean()),
        atol=1e-4,
        rtol=1e-3,
    )


def test_dropout_matches_reference(tiny_settings, model):
    reference = ReferenceModel(tiny_settings, model.get_trainable_weights())
    inputs, results = torch.randn(2, 9, 64), []
    for decoder in (model.decoder, reference.trained_modules["adapter"]):
        torch.manual_seed(1)
        states = decoder.train()(inputs_embeds=inputs).last_hidden_state
        weights = {name: weight for name, weight in decoder.named_parameters() if weight.requires_grad}
        gradients = torch.autograd.grad(states[..., 0].sum(), list(weights.values()))
        results.append({"states": states, **dict(zip(weights, gradients, strict=True))})
    assert_close(*results, atol=1e-4, rtol=1e-3)
    assert not torch.allclose(results[0]["states"], model.decoder.eval()(inputs_embeds=inputs)[0], atol=1e-2)


def test_checkpointing_preserves_gradients(model, create_examples, tone_splits):
    batch, results = create_examples(*tone_splits[0][:2]), []
    model.decoder.train()
    for _ in range(2):
        torch.manual_seed(1)
        results.append(compute_gradients(model, model(batch).loss.sum()))
        model.decoder.activation_checkpointing_enable({"use_reentrant": False})
    assert_close(*results)


def test_logits_only_for_target_positions(model, create_examples, tone_splits):
    rows = []
    model.output_layer.register_forward_hook(lambda layer, inputs, logits: rows.append(len(logits)))
    model(
        create_examples(replace(tone_splits[0][0], target="abc"), replace(tone_splits[0][1], target="defgh"))
    )
    assert rows == [len("abcdefgh") + 2]


def test_binary_corpus_has_no_mci_gradient(model, create_examples, tone_splits):
    binary, ternary = create_examples(replace(tone_splits[0][0], classes=BINARY), tone_splits[0][0])
    gradients = compute_gradients(model, model([binary]).loss.sum())
    assert gradients["head.weight"].any(1).tolist() == [True, False, True]
    assert (model([binary, ternary]).class_logits.softmax(1)[:, 1] > 0).tolist() == [False, True]


def test_trainable_weights_stay_float32(tiny_settings):
    model = create_perturbed_model(tiny_settings, torch.bfloat16)
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    assert {weight.dtype for weight in trained.values()} == {torch.float32}
    assert {id(weight) for weight in trained.values()} == {
        id(w) for w in model.get_trainable_weights().values()
    }
    adapter = {name: weight for name, weight in trained.items() if "language_model" in name}
    assert all(".q_proj.lora_" in name or ".k_proj.lora_" in name for name in adapter)
    assert sum(w.numel() for w in adapter.values()) == 2 * sum(8 * (64 + out) + out for out in (64, 32))


def test_bf16_loss_is_close_to_float32(tiny_settings, model, create_examples, tone_splits):
    batch = create_examples(*tone_splits[0][:4])
    bf16_model = create_perturbed_model(tiny_settings, torch.bfloat16)
    bf16_model.set_trainable_weights(model.get_trainable_weights())
    assert_close(bf16_model(batch).loss, model(batch).loss, atol=0, rtol=0.02)


def test_bf16_checkpointing_preserves_gradients(tiny_settings, create_examples, tone_splits):
    """Checkpointing recomputes layers outside `forward`, and must restore its autocast state."""
    model, batch = create_perturbed_model(tiny_settings, torch.bfloat16), create_examples(*tone_splits[0][:2])
    model.decoder.train()
    torch.manual_seed(1)
    expected = compute_gradients(model, model(batch).loss.sum())
    model.decoder.activation_checkpointing_enable({"use_reentrant": False})
    torch.manual_seed(1)
    assert_close(compute_gradients(model, model(batch).loss.sum()), expected)
