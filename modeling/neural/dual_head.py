"""The paper's model: a speech LLM with a DoRA adapter, a classification head and a generation head."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor, nn
from torch.nn import functional as F

from modeling.errors import InvalidInputError
from modeling.messages import _
from modeling.neural.backbones.base import Backbone
from modeling.neural.decoders import compute_hidden_states, optimize_decoder
from modeling.neural.features import FeatureLoader
from modeling.neural.token_loss import ChunkedCrossEntropy
from modeling.prompts import build_prompt
from modeling.records import Sample
from modeling.settings import Settings


@dataclass(frozen=True)
class Example:
    """A sample, tokenised for one backbone."""

    sample: Sample
    load_features: FeatureLoader
    prompt_length: int
    # The target's tokens and the stop token. Empty if there is no generation loss.
    target_tokens: tuple[int, ...]

    @property
    def length(self) -> int:
        # The stop token is a label only, and is not part of the input.
        return self.prompt_length + len(self.target_tokens[:-1])


@dataclass(frozen=True)
class Outputs:
    """Logits, (batch, classes), and losses, (batch,). The loss of a head that the objective lacks is 0."""

    class_logits: Tensor | None
    classification_loss: Tensor
    generation_loss: Tensor

    @property
    def loss(self) -> Tensor:
        return self.classification_loss + self.generation_loss


class DualHead(nn.Module):
    def __init__(self, backbone: Backbone, settings: Settings, classes: tuple[str, ...]) -> None:
        super().__init__()
        self.backbone, self.classes = backbone, classes
        self.device, self.dtype = backbone.language_model.device, backbone.language_model.dtype
        hidden_size = self.output_layer.weight.shape[1]
        self.head = nn.Linear(hidden_size, len(classes)).to(self.device) if settings.classifies else None
        optimize_decoder(self.decoder)
        dora_config = LoraConfig(
            r=settings.rank,
            lora_alpha=settings.alpha,  # type: ignore[arg-type]
            lora_dropout=settings.dropout,
            target_modules=list(backbone.attention_projections),
            use_dora=True,
        )
        # Modifies the decoder in place. The adapter is float32, because bf16 rounds away a step of 1e-4.
        self.peft_model = get_peft_model(self.decoder, dora_config)
        if backbone.projector is not None:
            backbone.projector.float().requires_grad_(True)
        self.eval()

    @property
    def decoder(self) -> Any:
        """The language model without its output layer."""
        return self.backbone.language_model.get_decoder()

    @property
    def output_layer(self) -> Any:
        return self.backbone.language_model.get_output_embeddings()

    def get_trainable_weights(self) -> dict[str, nn.Parameter]:
        """Return the trained parameters, keyed by their names in weights.safetensors."""
        modules = {"adapter": self.decoder, "head": self.head, "projector": self.backbone.projector}
        return {
            name: parameter
            for prefix, module in modules.items()
            if module is not None
            for name, parameter in module.named_parameters(prefix)
            if parameter.requires_grad
        }

    @torch.no_grad()
    def set_trainable_weights(self, weights: Mapping[str, Tensor]) -> None:
        parameters = self.get_trainable_weights()
        actual, expected = ({(name, t.shape) for name, t in d.items()} for d in (weights, parameters))
        if actual != expected:
            raise InvalidInputError(
                _(
                    "The run's weights do not fit these models: the tensor %(name)s is missing, unexpected "
                    "or of another shape. Use the models that the run was trained with."
                )
                % {"name": min(actual ^ expected)[0]}
            )
        for name, parameter in parameters.items():
            parameter.copy_(weights[name])

    @torch.no_grad()
    def create_example(self, sample: Sample, load_features: FeatureLoader, *, with_target: bool) -> Example:
        backbone = self.backbone
        tokens = (
            (*backbone.tokenize((sample.target or "").strip()), backbone.stop_token) if with_target else ()
        )
        prompt = backbone.embed_prompt(build_prompt(sample), load_features())
        return Example(sample, load_features, len(prompt), tokens)

    def embed_example(self, example: Example) -> Tensor:
        """Return the embeddings of the prompt and the target, (example.length, hidden)."""
        prompt = self.backbone.embed_prompt(build_prompt(example.sample), example.load_features())
        if not example.target_tokens[:-1]:
            return prompt
        return torch.cat([prompt, self.backbone.embed_tokens(self._to_tensor(example.target_tokens[:-1]))])

    def compute_class_logits(self, states: Tensor, samples: Sequence[Sample]) -> Tensor | None:
        """Map each prompt's last state, (batch, hidden), to logits, (batch, classes).

        Classes outside `sample.classes` get -inf. Return None if the model has no classification head.
        """
        if self.head is None:
            return None
        is_excluded = [[label not in sample.classes for label in self.classes] for sample in samples]
        return self.head(states.float()).masked_fill(self._to_tensor(is_excluded), -math.inf)

    def forward(self, batch: Sequence[Example]) -> Outputs:
        embeddings = [self.embed_example(example) for example in batch]
        # Without autocast, peft repeats each adapted projection in the adapter's precision, float32.
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            states = compute_hidden_states(self.decoder, embeddings)
        # Only the prompt's last position and the target positions need logits.
        tails = [row[e.prompt_length - 1 :].to(self.dtype) for row, e in zip(states, batch, strict=True)]
        classification_loss = generation_loss = torch.zeros(len(batch), device=self.device)

        logits = self.compute_class_logits(
            torch.stack([tail[0] for tail in tails]), [e.sample for e in batch]
        )
        if logits is not None:
            labels = self._to_tensor([self.classes.index(e.sample.label or "") for e in batch])
            classification_loss = F.cross_entropy(logits, labels, reduction="none")
        if tokens := [token for example in batch for token in example.target_tokens]:
            losses = ChunkedCrossEntropy.apply(torch.cat(tails), self._to_tensor(tokens), self.output_layer)
            generation_loss = torch.stack([row.mean() for row in losses.split([len(t) for t in tails])])
        return Outputs(logits, classification_loss, generation_loss)

    def _to_tensor(self, values: Sequence[object]) -> Tensor:
        return torch.tensor(values, device=self.device)
