"""The benchmark baseline: stock transformers and peft, with no feature cache and no adapter merging."""

import time
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.helpers import DoraCaching
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from modeling.audio.waveform import decode
from modeling.labels import CLASSES
from modeling.neural.backbones import load_backbone, load_encoder
from modeling.neural.devices import select_device
from modeling.prompts import build_prompt
from modeling.records import Sample
from modeling.runs import WEIGHTS_FILE_NAME
from modeling.settings import Settings


class ReferenceModel:
    def __init__(self, settings: Settings, *, checkpointing: bool = False, run: Path | None = None) -> None:
        self.device, dtype = select_device()
        self.encoder = load_encoder(settings, self.device, dtype)
        self.encoding_seconds = 0.0
        # Modules are created in CogReview's order, so that a seed gives both the same initial weights.
        torch.manual_seed(settings.seed)
        self.backbone = load_backbone(settings, self.device, dtype)
        self.model: Any = self.backbone.language_model
        self.head = nn.Linear(self.model.config.hidden_size, len(CLASSES)).to(self.device)
        dora = LoraConfig(
            r=settings.rank,
            lora_alpha=settings.alpha,
            lora_dropout=settings.dropout,
            target_modules=["q_proj", "k_proj"],
            use_dora=True,
        )
        get_peft_model(self.model, dora)
        if checkpointing:
            self.model.activation_checkpointing_enable({"use_reentrant": False})
        self.trained_modules = nn.ModuleDict({"adapter": self.model.get_decoder(), "head": self.head})
        groups = [{"params": [p for p in self.trained_modules.parameters() if p.requires_grad]}]
        if projector := self.backbone.projector:
            self.trained_modules["projector"] = projector.requires_grad_(True)
            groups.append({"params": projector.parameters(), "lr": settings.projector_learning_rate})
        if run:
            assert not self.trained_modules.load_state_dict(
                load_file(run / WEIGHTS_FILE_NAME), strict=False
            ).unexpected_keys
        self.optimizer = torch.optim.AdamW(
            groups, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )

    def embed_sample(self, sample: Sample) -> Tensor:
        start_time = time.perf_counter()
        features = self.encoder.encode(decode(sample.audio))
        self.encoding_seconds += time.perf_counter() - start_time
        return self.backbone.embed_prompt(build_prompt(sample), features)

    def compute_loss(self, sample: Sample) -> Tensor:
        prompt = self.embed_sample(sample)
        tokens = [*self.backbone.tokenize(sample.target or ""), self.backbone.stop_token]
        target_tokens = torch.tensor(tokens, device=self.device)
        outputs = self.model(
            inputs_embeds=torch.cat([prompt, self.backbone.embed_tokens(target_tokens)])[None],
            labels=F.pad(target_tokens, (len(prompt), 0), value=-100)[None],
            output_hidden_states=True,
            use_cache=False,
        )
        logits = self.head(outputs.hidden_states[-1][0, len(prompt) - 1].float())
        return outputs.loss - logits.log_softmax(0)[CLASSES.index(sample.label or "")]

    def train_step(self, batch: list[Sample]) -> float:
        """Update the weights with gradients accumulated per sample, which needs no padding."""
        self.model.train()
        total = 0.0
        for sample in batch:
            (loss := self.compute_loss(sample) / len(batch)).backward()
            total += loss.item()
        nn.utils.clip_grad_norm_(self.trained_modules.parameters(), 1)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return total

    @torch.no_grad()
    def evaluate_loss(self, samples: list[Sample]) -> float:
        self.model.eval()
        with DoraCaching():
            return sum(self.compute_loss(sample).item() for sample in samples) / len(samples)

    @torch.inference_mode()
    def generate_batch(self, batch: list[Sample], token_count: int) -> list[tuple[list[float], list[int]]]:
        """Return class probabilities and greedy tokens. `generate()` cannot add Kimi's blank embedding."""
        decoder, cache, generated = self.model.eval().get_decoder(), DynamicCache(), []
        prompts = [self.embed_sample(sample) for sample in batch]
        inputs, mask = (
            pad_sequence(rows, batch_first=True, padding_side="left")
            for rows in (prompts, [prompt.new_ones(len(prompt), dtype=torch.long) for prompt in prompts])
        )
        with DoraCaching():
            for _ in range(token_count):
                positions = mask.cumsum(1)[:, -inputs.shape[1] :] - 1
                outputs = decoder(
                    inputs_embeds=inputs, attention_mask=mask, position_ids=positions, cache=cache
                )
                states = outputs.last_hidden_state[:, -1]
                if not generated:
                    probabilities = self.head(states.float()).softmax(1)
                generated.append(self._compute_logits(states).argmax(1))
                inputs, mask = (
                    self.backbone.embed_tokens(generated[-1])[:, None],
                    F.pad(mask, (0, 1), value=1),
                )
        return list(zip(probabilities.tolist(), torch.stack(generated, 1).tolist(), strict=True))

    @torch.inference_mode()
    def compute_logit_gaps(self, sample: Sample, tokens: list[int]) -> Tensor:
        """Return the maximum logit minus each token's logit under teacher forcing, (tokens,)."""
        target_tokens = torch.tensor(tokens, device=self.device)
        inputs = torch.cat([self.embed_sample(sample), self.backbone.embed_tokens(target_tokens[:-1])])
        states = self.model.eval().get_decoder()(inputs_embeds=inputs[None]).last_hidden_state
        logits = self._compute_logits(states[0, -len(tokens) :]).float()
        return logits.amax(1) - logits.gather(1, target_tokens[:, None])[:, 0]

    def _compute_logits(self, states: Tensor) -> Tensor:
        return self.model.lm_head(states)[:, : self.backbone.text_vocabulary_size]
