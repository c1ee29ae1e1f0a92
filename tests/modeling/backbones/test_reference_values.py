"""reference_values.json holds the reference implementations' outputs for the same weights and inputs.

They are MoonshotAI/Kimi-Audio with GLM-4-Voice's tokenizer, and bytedance/SALMONN; see
docs/backbones.md. `inputs` has one checksum per position, so it also verifies the prompt layout.
"""

import json
from pathlib import Path

import pytest
import torch

from tests.modeling.backbones.waveforms import generate_waveform

pytestmark = pytest.mark.slow

VALUES = json.loads(Path(__file__).with_name("reference_values.json").read_text())
INSTRUCTION, ANSWER = "Judge 语言流畅.", "认知正常。"


@pytest.mark.parametrize(("name", "seconds"), [(name, s) for name in VALUES for s in VALUES[name]])
def test_embeddings_and_logits(write_backbone, name, seconds):
    model = write_backbone(name)
    encoder, backbone = model.load_all()
    answer = torch.tensor(backbone.tokenize(ANSWER), device=model.device)
    prompt = backbone.embed_prompt(INSTRUCTION, encoder.encode(generate_waveform(float(seconds))))
    inputs = torch.cat([prompt, backbone.embed_tokens(answer)])
    logits = backbone.language_model(inputs_embeds=inputs[None]).logits[0, len(prompt) - 1 :, :8]

    expected = VALUES[name][seconds]
    digest = inputs.cpu() @ torch.linspace(-1, 1, inputs.shape[1])
    assert digest.tolist() == pytest.approx(expected["inputs"], abs=2e-4)
    assert logits.flatten().tolist() == pytest.approx(expected["logits"], abs=2e-4)


def test_kimi_greedy_tokens(write_backbone):
    model = write_backbone("kimi-audio")
    encoder, backbone = model.load_all()
    expected = VALUES["kimi-audio"]["5.13"]["greedy"]
    prompt = backbone.embed_prompt(INSTRUCTION, encoder.encode(generate_waveform(5.13)))
    inputs = torch.cat([prompt, backbone.embed_tokens(torch.tensor(expected[:-1], device=model.device))])
    logits = backbone.language_model(inputs_embeds=inputs[None]).logits[0, len(prompt) - 1 :]
    assert logits.argmax(1).tolist() == expected
