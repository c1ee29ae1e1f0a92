"""A backbone on a Llama- or Qwen-style chat model, with arbitrary embeddings as the user message."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from modeling.errors import ConfigurationError
from modeling.messages import _
from modeling.neural.backbones.base import Backbone
from modeling.neural.pretrained import load_pretrained
from modeling.pretrained.catalog import BackboneSpec

# Marks the positions of the instruction and the speech in the rendered chat template.
PLACEHOLDER = "\ue000"
# Unsupported options: they transform logits after the output layer, which this package calls directly.
LOGIT_TRANSFORM_OPTIONS = ("final_logit_softcapping", "logit_scale", "logits_scaling")


class ChatBackbone(Backbone):
    spec: BackboneSpec

    def __init__(self, models: Mapping[str, str], device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(models, device, dtype)
        directory = self.spec.locate_role("language_model", models)
        self.language_model = load_pretrained(AutoModelForCausalLM, directory, dtype).to(device)
        self.tokenizer: Any = AutoTokenizer.from_pretrained(directory)
        config = self.language_model.config
        layer_names = {name.rpartition(".")[2] for name, _module in self.language_model.named_modules()}
        if (
            not layer_names.issuperset(self.attention_projections)
            or any(getattr(config, name, None) for name in LOGIT_TRANSFORM_OPTIONS)
            or self.tokenizer.eos_token_id is None
        ):
            raise ConfigurationError(
                _("“%(name)s” cannot be the language model. Choose one of the Llama or Qwen kind.")
                % {"name": self.spec.get_model_name("language_model", models)}
            )
        self.stop_token = self.tokenizer.eos_token_id
        self.text_vocabulary_size = len(self.tokenizer)
        self.max_positions = config.max_position_embeddings
        self.opening_tokens, self.separator_tokens, self.closing_tokens = (
            self.tokenizer.encode(part, add_special_tokens=False)
            for part in self._render_template().split(PLACEHOLDER)
        )

    def embed_chat(self, instruction: str, speech: Tensor) -> Tensor:
        """Return the prompt's embeddings, with `speech`, (positions, hidden), as the user message."""
        prefix_tokens = self.opening_tokens + self.tokenize(instruction) + self.separator_tokens
        return self.embed_around_speech(prefix_tokens, speech, self.closing_tokens)

    def tokenize(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)

    def detokenize(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def _render_template(self) -> str:
        """Render the chat template with placeholders for the system message and the user message."""
        if not self.tokenizer.chat_template:
            return f"{self.tokenizer.bos_token or ''}{PLACEHOLDER}\n{PLACEHOLDER}\nAnswer:\n"
        return self.tokenizer.apply_chat_template(
            [{"role": "system", "content": PLACEHOLDER}, {"role": "user", "content": PLACEHOLDER}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            # Some templates include the current date, which would make predictions depend on it.
            date_string="26 Jul 2024",
        )
