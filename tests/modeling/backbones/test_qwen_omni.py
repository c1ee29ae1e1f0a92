import pytest
import torch
from transformers import AutoTokenizer, Qwen2_5OmniThinkerForConditionalGeneration, WhisperFeatureExtractor

from tests.modeling.backbones.waveforms import generate_waveform

pytestmark = pytest.mark.slow

CHAT = (
    "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n"
    "<|im_start|>user\n<|audio_bos|>{audio}<|audio_eos|>Judge 语言流畅.<|im_end|>\n"
    "<|im_start|>assistant\n认知正常。"
)


@pytest.mark.parametrize("seconds", [0.3, 4, 31.003])
def test_logits_match_transformers_thinker(write_backbone, seconds):
    model = write_backbone("qwen2.5-omni")
    encoder, backbone = model.load_all()
    prompt = backbone.embed_prompt("Judge 语言流畅.", encoder.encode(generate_waveform(seconds)))
    answer = backbone.embed_tokens(torch.tensor(backbone.tokenize("认知正常。"), device=model.device))
    logits = backbone.language_model(inputs_embeds=torch.cat([prompt, answer])[None]).logits

    thinker = Qwen2_5OmniThinkerForConditionalGeneration.from_pretrained(model.directory, dtype=torch.float32)
    # Reproduces Qwen's processor, which cannot be instantiated without video libraries.
    audio = WhisperFeatureExtractor(feature_size=128, chunk_length=300)(
        generate_waveform(seconds), sampling_rate=16_000, return_attention_mask=True, return_tensors="pt"
    )
    positions = (audio.attention_mask.sum() + 1) // 4  # The Thinker raises if this count is wrong.
    tokenizer = AutoTokenizer.from_pretrained(model.directory)
    text = tokenizer(CHAT.format(audio="<|AUDIO|>" * int(positions)), return_tensors="pt")
    expected = thinker(
        **text, input_features=audio.input_features, feature_attention_mask=audio.attention_mask
    )
    torch.testing.assert_close(logits.cpu(), expected.logits, atol=2e-4, rtol=0)
    assert backbone.stop_token == tokenizer.convert_tokens_to_ids("<|im_end|>")
