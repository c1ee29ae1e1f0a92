"""Kimi-Audio's text tokenizer, and the ids of the control tokens that follow the text tokens."""

from base64 import b64decode
from pathlib import Path

from tiktoken import Encoding
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

from modeling.neural.backbones.checkpoint import translate_read_errors

CONTROL_TOKEN_COUNT = 421


class Vocabulary:
    def __init__(self, path: Path, first_speech_code: int) -> None:
        self.size = first_speech_code - CONTROL_TOKEN_COUNT
        with translate_read_errors(path):
            lines = [line.split() for line in path.read_bytes().splitlines() if line]
            ranks = {b64decode(token): int(rank) for token, rank in lines}
            if len(ranks) != self.size:
                raise ValueError(f"expected {self.size} tokens, found {len(ranks)}")
        # Control tokens are not registered, so their strings in user text are encoded as plain text.
        self.encoding = Encoding("kimi", pat_str=PRETOKENIZE_REGEX, mergeable_ranks=ranks, special_tokens={})
        self.turn_end = self.size + 2
        self.media_begin = self.size + 18
        self.media_end = self.size + 20
        self.blank_token = self.size + 23
        self.text_end = self.size + 24
        self.user_start = self.size + 27
        self.assistant_start = self.size + 28
        self.reply_in_text = self.size + 32

    def encode(self, text: str) -> list[int]:
        return self.encoding.encode_ordinary(text)

    def decode(self, tokens: list[int]) -> str:
        return self.encoding.decode([token for token in tokens if token < self.size])
