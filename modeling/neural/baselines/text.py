"""The text-only LLM baseline: a backbone whose input is the transcript instead of audio features."""

import torch
from torch import Tensor

from modeling.neural.backbones.base import Features
from modeling.neural.backbones.chat import ChatBackbone
from modeling.pretrained.catalog import BACKBONES


class TextBackbone(ChatBackbone):
    spec = BACKBONES["text"]

    def embed_prompt(self, instruction: str, features: Features) -> Tensor:
        transcript = bytes(features["transcript"].tolist()).decode()
        tokens = torch.tensor(self.tokenize(transcript), dtype=torch.long, device=self.language_model.device)
        return self.embed_chat(instruction, self.embed_tokens(tokens))
