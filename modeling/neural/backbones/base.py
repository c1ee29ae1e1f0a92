"""The interface that training, generation and the feature cache require of a speech LLM."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

Features = dict[str, Tensor]


class Encoder(nn.Module, ABC):
    """The frozen audio encoder. It is loaded only on a feature cache miss."""

    @abstractmethod
    def __init__(self, models: Mapping[str, str], device: torch.device, dtype: torch.dtype) -> None:
        """`models` maps each role in `modeling.pretrained.catalog` to a hub name or a directory."""
        super().__init__()

    @abstractmethod
    def encode(self, samples: np.ndarray) -> Features:
        """Encode `samples`, a 16 kHz mono float32 waveform of any length, without truncation."""


class Backbone(nn.Module, ABC):
    """A causal language model with its tokenizer and prompt layout."""

    language_model: PreTrainedModel
    # Trained with the adapter. None if the pretrained model already maps audio to its embedding space.
    projector: nn.Module | None
    stop_token: int
    # Token ids at or above this value are not text, and are never generated.
    text_vocabulary_size: int
    max_positions: int
    attention_projections: tuple[str, ...] = ("q_proj", "k_proj")

    @abstractmethod
    def __init__(self, models: Mapping[str, str], device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.projector = None

    @abstractmethod
    def embed_prompt(self, instruction: str, features: Features) -> Tensor:
        """Return input embeddings, (positions, hidden). The last position predicts the first output token."""

    def embed_tokens(self, tokens: Tensor) -> Tensor:
        """Map token ids, (positions,), to input embeddings, (positions, hidden)."""
        return self.language_model.get_input_embeddings()(tokens)

    def embed_around_speech(
        self, prefix_tokens: list[int], speech: Tensor, suffix_tokens: list[int]
    ) -> Tensor:
        """Return `speech`, (positions, hidden), between the embeddings of the two token lists."""
        text = self.embed_tokens(
            torch.tensor(prefix_tokens + suffix_tokens, device=self.language_model.device)
        )
        return torch.cat([text[: len(prefix_tokens)], speech.to(text), text[len(prefix_tokens) :]])

    @abstractmethod
    def tokenize(self, text: str) -> list[int]:
        """Tokenise `text` without adding special tokens. Special-token strings are encoded as plain text."""

    @abstractmethod
    def detokenize(self, tokens: list[int]) -> str: ...
