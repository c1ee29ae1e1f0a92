"""SALMONN's language model: Vicuna, with the published LoRA merged in."""

from collections.abc import Mapping

import torch
from sentencepiece import SentencePieceProcessor
from torch import Tensor, nn
from transformers import LlamaConfig, LlamaForCausalLM

from modeling.neural.backbones.base import Backbone, Features
from modeling.neural.backbones.checkpoint import PretrainedWeights, read_json, translate_read_errors
from modeling.neural.backbones.salmonn.bridge import LORA_PREFIX
from modeling.neural.backbones.salmonn.encoder import SPEC, locate_file

LORA_RANK, LORA_ALPHA = 8, 32


class SalmonnBackbone(Backbone):
    def __init__(self, models: Mapping[str, str], device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(models, device, dtype)
        directory = SPEC.locate_role("language_model", models)
        config = LlamaConfig.from_dict(read_json(directory / "config.json"))
        with translate_read_errors(directory / "tokenizer.model"):
            self.tokenizer = SentencePieceProcessor(model_proto=(directory / "tokenizer.model").read_bytes())
        with (
            PretrainedWeights(locate_file("checkpoint", models), include_prefix=LORA_PREFIX) as lora,
            PretrainedWeights(directory) as vicuna,
        ):
            self.language_model = vicuna.load_module(lambda: LlamaForCausalLM(config), device, dtype)
            _merge_lora(lora, self.language_model)
        self.stop_token = self.tokenizer.eos_id()
        self.text_vocabulary_size = self.tokenizer.vocab_size()
        self.max_positions = config.max_position_embeddings

    def embed_prompt(self, instruction: str, features: Features) -> Tensor:
        prefix_tokens = [self.tokenizer.bos_id(), *self.tokenize("USER: <Speech>")]
        suffix_tokens = self.tokenize(f"</Speech> {instruction}\nASSISTANT:")
        return self.embed_around_speech(prefix_tokens, features["vectors"], suffix_tokens)

    def tokenize(self, text: str) -> list[int]:
        # SentencePiece encodes control-token strings as plain text.
        return self.tokenizer.encode(text)

    def detokenize(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens)


def _merge_lora(lora: PretrainedWeights, model: nn.Module) -> None:
    """Merge SALMONN's LoRA into `model`. It is part of the pretrained model that DoRA adapts."""
    for name, weight in model.named_parameters():
        if name.endswith(("q_proj.weight", "v_proj.weight")):
            stem = f"{LORA_PREFIX}base_model.model.{name.removesuffix('.weight')}"
            down = lora.get_tensor(f"{stem}.lora_A.default.weight", (LORA_RANK, weight.shape[1]))
            up = lora.get_tensor(f"{stem}.lora_B.default.weight", (weight.shape[0], LORA_RANK))
            update = up.to(weight.device, torch.float32) @ down.to(weight.device, torch.float32)
            weight.add_(update, alpha=LORA_ALPHA / LORA_RANK)
