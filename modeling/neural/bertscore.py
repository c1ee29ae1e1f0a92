"""BERTScore of complete texts, and of their first 510 tokens, as the bert-score package computes it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import torch
from bert_score.utils import bert_encode, greedy_cos_idf, model2layers
from torch import Tensor
from transformers import AutoTokenizer, BertForPreTraining

from modeling.pretrained import hub
from modeling.pretrained.catalog import BERTSCORE_MODEL as MODEL

LAYER = model2layers["bert-base-multilingual-cased"]
WINDOW_TOKENS = 510
# Windows overlap, so that no token is scored at a window boundary, where it has one-sided context.
OVERLAP_TOKENS = 128
# A cached window takes up to 1.6 MB.
CACHED_WINDOWS = 128

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class BertScore:
    f1: float
    f1_truncated: float


class Window(NamedTuple):
    # (tokens, hidden)
    vectors: Tensor
    # (tokens,): 1 for averaged tokens, else 0. A token of weight 0 can still be another's best match.
    weights: Tensor


class Scorer:
    def __init__(self) -> None:
        directory = hub.locate_model(MODEL)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.tokenizer = AutoTokenizer.from_pretrained(directory)
        self.model = BertForPreTraining.from_pretrained(directory).bert
        del self.model.encoder.layer[LAYER:]
        torch.nn.Module.to(self.model, self.device)
        self._get_cached_window = lru_cache(CACHED_WINDOWS)(self._embed_window)

    @torch.inference_mode()
    def score_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[BertScore | None]:
        """Return a score for each (candidate, reference) pair, or None if either text is empty."""
        text_counts = Counter(text for pair in pairs for text in pair)
        # Pairs that share a text are scored consecutively, while its embeddings are cached.
        ordered_pairs = sorted(
            set(pairs), key=lambda pair: (max((text_counts[text], text) for text in pair), pair)
        )
        scores = {pair: self._score_pair(*map(self._tokenize_text, pair)) for pair in ordered_pairs}
        return [scores[pair] for pair in pairs]

    def _score_pair(self, candidate: Tokens, reference: Tokens) -> BertScore | None:
        if not candidate or not reference:
            return None
        f1 = self._compute_f1(candidate, reference)
        if max(len(candidate), len(reference)) <= WINDOW_TOKENS:
            return BertScore(f1, f1)
        return BertScore(f1, self._compute_f1(candidate[:WINDOW_TOKENS], reference[:WINDOW_TOKENS]))

    def _compute_f1(self, candidate: Tokens, reference: Tokens) -> float:
        if candidate == reference:
            return 1.0
        first, second = self._embed_windows(candidate), self._embed_windows(reference)
        precision, recall = _compute_precision(first, second), _compute_precision(second, first)
        return 2 * precision * recall / (precision + recall) if precision and recall else 0.0

    def _tokenize_text(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text.strip(), add_special_tokens=False, verbose=False))

    def _embed_windows(self, tokens: Tokens) -> list[Window]:
        """Embed overlapping windows. Each token has weight 1 in the window where it is most central."""
        starts = range(0, max(1, len(tokens) - OVERLAP_TOKENS), WINDOW_TOKENS - OVERLAP_TOKENS)
        windows = []
        for start in starts:
            vectors, weights = self._get_cached_window(tokens[start : start + WINDOW_TOKENS])
            weights = weights.clone()
            if start != starts[0]:
                weights[: 1 + OVERLAP_TOKENS // 2] = 0
            if start != starts[-1]:
                weights[-1 - OVERLAP_TOKENS // 2 :] = 0
            windows.append(Window(vectors, weights))
        return windows

    def _embed_window(self, tokens: Tokens) -> Window:
        special_tokens = first, last = self.tokenizer.cls_token_id, self.tokenizer.sep_token_id
        ids = torch.tensor([[first, *tokens, last]], device=self.device)
        vectors = bert_encode(self.model, ids, attention_mask=None)[0]
        return Window(vectors, torch.isin(ids[0], ids.new_tensor(special_tokens), invert=True).float())


def _compute_precision(windows: list[Window], other_windows: list[Window]) -> float:
    """Return the mean best cosine similarity of `windows` in `other_windows`, one window at a time."""
    target = Window(*(torch.cat(parts) for parts in zip(*other_windows, strict=True)))
    total = count = 0.0
    for window in windows:
        if weight := window.weights.sum().item():
            total += weight * greedy_cos_idf(*_convert_to_batch(target), *_convert_to_batch(window))[0].item()
            count += weight
    return total / count if count else 0.0


def _convert_to_batch(window: Window) -> tuple[Tensor, Tensor, Tensor]:
    # Clone the tensors, because `greedy_cos_idf` normalises its arguments in place.
    return window.vectors[None].clone(), torch.ones_like(window.weights)[None], window.weights[None].clone()
