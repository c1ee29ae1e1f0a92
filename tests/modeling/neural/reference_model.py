"""An unoptimised transformers and peft implementation, which the optimised model must match."""

import peft
import torch
from torch import nn
from torch.nn import functional as F

from modeling.audio import waveform
from modeling.labels import CLASSES
from modeling.neural.backbones import load_backbone, load_encoder
from modeling.prompts import build_prompt

CPU = torch.device("cpu")


class ReferenceModel(nn.Module):
    """Uses no feature cache, batching or adapter merging, and computes logits for every position."""

    def __init__(self, settings, weights):
        super().__init__()
        self.encoder = load_encoder(settings, CPU, torch.float32)
        self.backbone = load_backbone(settings, CPU, torch.float32)
        self.backbone.projector.requires_grad_(True)
        config = peft.LoraConfig(
            task_type="CAUSAL_LM",
            r=settings.rank,
            lora_alpha=settings.alpha,
            lora_dropout=settings.dropout,
            target_modules=["q_proj", "k_proj"],
            use_dora=True,
        )
        self.lm = peft.get_peft_model(self.backbone.language_model, config)
        self.head = nn.Linear(self.lm.config.hidden_size, len(CLASSES))
        self.trained_modules = nn.ModuleDict(
            {
                "adapter": self.backbone.language_model.model,
                "head": self.head,
                "projector": self.backbone.projector,
            }
        )
        self.trained_modules.load_state_dict(weights, strict=False)
        assert self.get_trainable_weights().keys() == weights.keys()
        self.eval()

    def get_trainable_weights(self):
        return {
            name: weight for name, weight in self.trained_modules.named_parameters() if weight.requires_grad
        }

    def embed_sample(self, sample):
        return self.backbone.embed_prompt(
            build_prompt(sample), self.encoder.encode(waveform.decode(sample.audio))
        )

    def compute_loss(self, sample):
        prompt = self.embed_sample(sample)
        target_tokens = torch.tensor([*self.backbone.tokenize(sample.target), self.backbone.stop_token])
        outputs = self.lm(
            inputs_embeds=torch.cat([prompt, self.lm.get_input_embeddings()(target_tokens)])[None],
            labels=torch.cat([torch.full([len(prompt)], -100), target_tokens])[None],
            output_hidden_states=True,
        )
        logits = self.head(outputs.hidden_states[-1][0, len(prompt) - 1])
        return F.cross_entropy(logits, torch.tensor(CLASSES.index(sample.label))) + outputs.loss

    @torch.no_grad()
    def compute_probabilities(self, sample):
        state = self.lm(
            inputs_embeds=self.embed_sample(sample)[None], output_hidden_states=True
        ).hidden_states[-1]
        return dict(zip(CLASSES, self.head(state[0, -1]).softmax(0).tolist(), strict=True))

    @torch.no_grad()
    def generate_explanation(self, sample, max_new_tokens):
        prompt = self.embed_sample(sample)[None]
        [tokens] = self.lm.generate(
            inputs_embeds=prompt,
            attention_mask=torch.ones(prompt.shape[:2], dtype=torch.long),
            do_sample=False,
            max_new_tokens=max_new_tokens,
            suppress_tokens=list(range(self.backbone.text_vocabulary_size, self.lm.config.vocab_size))
            or None,
        )
        return self.backbone.detokenize(tokens.tolist()).strip().rstrip("\ufffd")
