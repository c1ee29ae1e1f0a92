"""SALMONN's Q-Former, which maps each window of 17 Whisper and BEATs frames to one input embedding."""

from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Blip2QFormerConfig, Blip2QFormerModel

from modeling.neural.backbones.checkpoint import PretrainedWeights

LORA_PREFIX = "llama_model."
FRAMES_PER_WINDOW = 17


class Bridge(nn.Module):
    def __init__(self, speech_width: int, audio_width: int, width: int, output_width: int) -> None:
        super().__init__()
        self.ln_speech = nn.LayerNorm(speech_width)
        self.ln_audio = nn.LayerNorm(audio_width)
        self.speech_query_tokens = nn.Parameter(torch.empty(1, 1, width))
        # The checkpoint stores no configuration, so the sizes follow BERT's ratios.
        self.qformer = Blip2QFormerModel(
            Blip2QFormerConfig(
                hidden_size=width,
                num_attention_heads=width // 64,
                intermediate_size=4 * width,
                num_hidden_layers=2,
                cross_attention_frequency=1,
                encoder_hidden_size=speech_width + audio_width,
            )
        )
        self.speech_llama_proj = nn.Linear(width, output_width)

    @classmethod
    def load_pretrained(cls, path: Path, speech_width: int, audio_width: int, device: torch.device) -> Self:
        with PretrainedWeights(path, exclude_prefix=LORA_PREFIX) as weights:
            output_width, width = weights.get_tensor("speech_llama_proj.weight").shape
            return weights.load_module(
                lambda: cls(speech_width, audio_width, width, output_width),
                device,
                torch.float32,
                _get_stored_name,
            )

    def forward(self, whisper_frames: Tensor, beats_frames: Tensor) -> Tensor:
        """Map Whisper's 1500 frames and up to 1500 BEATs frames to embeddings, (88, output_width)."""
        beats_frames = F.pad(self.ln_audio(beats_frames), (0, 0, 0, len(whisper_frames) - len(beats_frames)))
        frames = torch.cat([self.ln_speech(whisper_frames.float()), beats_frames], dim=1)
        windows = frames.unfold(0, FRAMES_PER_WINDOW, FRAMES_PER_WINDOW).mT
        queries = self.speech_query_tokens.expand(len(windows), -1, -1)
        query_states = self.qformer(query_embeds=queries, encoder_hidden_states=windows).last_hidden_state
        return self.speech_llama_proj(query_states[:, 0])


def _get_stored_name(name: str) -> str:
    """Map transformers' names for the Q-Former's tensors to the original BLIP-2 names."""
    return (
        name.replace("qformer.layernorm.", "qformer.embeddings.LayerNorm.")
        .replace("attention.attention.", "attention.self.")
        .replace("qformer.", "speech_Qformer.bert.")
    )
