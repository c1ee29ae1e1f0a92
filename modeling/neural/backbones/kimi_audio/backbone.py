"""Kimi-Audio's text path: a Qwen2 decoder whose input is the sum of an audio stream and a text stream."""

import math
from collections.abc import Mapping
from typing import cast

import torch
from torch import Tensor, nn
from transformers import Qwen2Config, Qwen2ForCausalLM

from modeling.neural.backbones.base import Backbone, Features
from modeling.neural.backbones.checkpoint import PretrainedWeights
from modeling.neural.backbones.kimi_audio.encoder import ADAPTOR_PREFIX, SPEC, read_config
from modeling.neural.backbones.kimi_audio.vocabulary import Vocabulary


class KimiBackbone(Backbone):
    def __init__(self, models: Mapping[str, str], device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(models, device, dtype)
        directory = SPEC.locate_role("model", models)
        raw_config = read_config(directory)
        config = Qwen2Config.from_dict(raw_config)
        # Speech code ids start at this offset.
        self.text_vocabulary_size = raw_config["kimia_token_offset"]
        self.vocabulary = Vocabulary(directory / "tiktoken.model", self.text_vocabulary_size)
        with PretrainedWeights(directory, exclude_prefix=ADAPTOR_PREFIX) as weights:
            self.language_model = weights.load_module(lambda: Qwen2ForCausalLM(config), device, dtype)
        self.stop_token = self.vocabulary.text_end
        self.max_positions = config.max_position_embeddings

    def embed_prompt(self, instruction: str, features: Features) -> Tensor:
        vocabulary = self.vocabulary
        embedding = self.language_model.get_input_embeddings()
        device = self.language_model.device
        prefix_tokens = [vocabulary.user_start, *self.tokenize(instruction), vocabulary.media_begin]
        suffix_tokens = [
            vocabulary.media_end,
            vocabulary.reply_in_text,
            vocabulary.turn_end,
            vocabulary.assistant_start,
        ]
        codes = embedding(features["codes"].to(device) + self.text_vocabulary_size)
        speech = math.sqrt(2) * (codes + features["vectors"].to(codes))
        prefix, suffix = (
            embedding(torch.tensor(tokens, device=device)) for tokens in (prefix_tokens, suffix_tokens)
        )
        return self._add_blank(torch.cat([prefix, speech, suffix]))

    def embed_tokens(self, tokens: Tensor) -> Tensor:
        return self._add_blank(super().embed_tokens(tokens))

    def _add_blank(self, vectors: Tensor) -> Tensor:
        """Add the blank token's embedding: at every position, one of the two streams is blank."""
        embedding = cast(nn.Embedding, self.language_model.get_input_embeddings())
        return vectors + embedding.weight[self.vocabulary.blank_token]

    def tokenize(self, text: str) -> list[int]:
        return self.vocabulary.encode(text)

    def detokenize(self, tokens: list[int]) -> str:
        return self.vocabulary.decode(tokens)
