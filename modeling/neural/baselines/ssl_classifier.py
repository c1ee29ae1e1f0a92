"""The trainable part of the SSL baseline: a Transformer classifier over frozen features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from modeling.normalization import choose_language
from modeling.records import Sample

HIDDEN_SIZE, HEAD_COUNT, LAYER_COUNT = 128, 4, 2


@dataclass(frozen=True)
class EncodedSample:
    """The features of a recording or of an excerpt. `rows` is (time, features)."""

    sample: Sample
    rows: Tensor

    @property
    def language(self) -> str:
        return choose_language(self.sample.language)


class Projection(nn.Module):
    """Standardise and project rows. The encoders' scales differ too much for the paper's learning rate."""

    mean: Tensor
    std: Tensor

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        std, mean = torch.std_mean(rows, dim=0, correction=0)
        self.register_buffer("mean", mean)
        self.register_buffer("std", std.where(std > 1e-5, 1))
        self.linear = nn.Linear(len(mean), HIDDEN_SIZE)

    def forward(self, rows: Tensor) -> Tensor:
        return self.linear((rows.to(self.mean.device) - self.mean) / self.std)


class Classifier(nn.Module):
    def __init__(self, train: Sequence[EncodedSample], classes: tuple[str, ...], dropout: float) -> None:
        super().__init__()
        self.classes = classes
        # One projection per language, because each language's encoders have their own feature space.
        self.projections = nn.ModuleDict(
            {
                language: Projection(torch.cat([item.rows for item in train if item.language == language]))
                for language in sorted({item.language for item in train})
            }
        )
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(HIDDEN_SIZE, HEAD_COUNT, 2 * HIDDEN_SIZE, dropout, batch_first=True)
            for _layer in range(LAYER_COUNT)
        )
        self.head = nn.Linear(HIDDEN_SIZE, len(classes))

    def forward(self, batch: Sequence[EncodedSample]) -> Tensor:
        """Return logits, (batch, classes), for one language. Classes outside `sample.classes` get -inf."""
        [language] = {item.language for item in batch}
        row_counts = [len(item.rows) for item in batch]
        projected = self.projections[language](torch.cat([item.rows for item in batch]))
        states = pad_sequence(list(projected.split(row_counts)), batch_first=True)
        lengths = torch.tensor(row_counts, device=states.device)[:, None]
        padding_mask = torch.arange(max(row_counts), device=states.device) >= lengths
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=padding_mask)
        logits = self.head(states.masked_fill(padding_mask[..., None], 0).sum(1) / lengths)
        is_excluded = [[label not in item.sample.classes for label in self.classes] for item in batch]
        return logits.masked_fill(torch.tensor(is_excluded, device=logits.device), -math.inf)
