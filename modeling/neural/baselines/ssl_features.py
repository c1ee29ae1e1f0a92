"""The SSL baseline's input: frozen speech and text features, concatenated, one row per two seconds."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoModel, AutoTokenizer, Wav2Vec2FeatureExtractor

from modeling.audio.waveform import SAMPLE_RATE
from modeling.baselines import get_file_patterns
from modeling.errors import ConfigurationError
from modeling.messages import _
from modeling.neural.backbones.base import Encoder, Features
from modeling.neural.features import FeatureCache, get_transcript
from modeling.neural.pretrained import load_pretrained
from modeling.pretrained import hub
from modeling.records import Sample

ROW_SAMPLES = 2 * SAMPLE_RATE
# Approximately the longest input in the encoders' pretraining.
WINDOW_SAMPLES = 20 * SAMPLE_RATE
# Shorter waveforms are padded, because the convolutions need a minimum length.
MIN_SAMPLES = SAMPLE_RATE // 10
# The fraction of layers used. The last ones specialise in the training task and lose acoustic detail.
DEPTH_FRACTION = 2 / 3
WINDOW_TOKENS = 512


class SpeechEncoder(Encoder):
    def __init__(self, models: Mapping[str, str], device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(models, device, dtype)
        self.model = _load_model(models["speech"], "input_values", dtype)
        self.extractor = Wav2Vec2FeatureExtractor.from_pretrained(self.model.name_or_path)
        blocks = self.model.encoder.layers
        del blocks[math.ceil(len(blocks) * DEPTH_FRACTION) :]
        self.model.to(device)

    def encode(self, samples: np.ndarray) -> Features:
        samples = np.pad(samples, (0, max(0, MIN_SAMPLES - len(samples))))
        # Normalise before splitting: per-window normalisation would amplify silence to speech level.
        waveform = self.extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_values[0]
        rows = []
        for window in waveform.tensor_split(math.ceil(len(waveform) / WINDOW_SAMPLES)):
            frames = self.model(window[None].to(self.model.device)).last_hidden_state[0]
            rows.append(_pool_rows(frames, math.ceil(len(window) / ROW_SAMPLES)))
        return {"speech": torch.cat(rows)}


class TextEncoder:
    def __init__(self, name: str, device: torch.device) -> None:
        self.model = _load_model(name, "input_ids", torch.float32).to(device)
        self.tokenizer: Any = AutoTokenizer.from_pretrained(self.model.name_or_path, trust_remote_code=False)
        if None in (self.tokenizer.cls_token_id, self.tokenizer.sep_token_id):
            raise _create_model_type_error(name)
        # Reserve two positions for [CLS] and [SEP], and two for RoBERTa's position offset.
        self.window_tokens = min(WINDOW_TOKENS, self.model.config.max_position_embeddings) - 4

    @torch.no_grad()
    def encode_text(self, text: str) -> Tensor:
        """Return hidden states, (tokens, hidden), including [CLS] and [SEP], so never zero rows."""
        tokenizer = self.tokenizer
        tokens = tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)
        rows = []
        for window in np.array_split(tokens, max(1, math.ceil(len(tokens) / self.window_tokens))):
            input_ids = [tokenizer.cls_token_id, *window.tolist(), tokenizer.sep_token_id]
            rows.append(self.model(torch.tensor([input_ids], device=self.model.device)).last_hidden_state[0])
        return torch.cat(rows)


class SslFeatureCache(FeatureCache):
    """The encoders of one language. They are small, so they run in float32 on every device."""

    def __init__(self, speech: str, text: str, device: torch.device) -> None:
        super().__init__("ssl", [speech], device, torch.float32)
        self.speech, self.text_encoder = speech, TextEncoder(text, device)

    @cached_property
    def encoder(self) -> Encoder:
        return SpeechEncoder({"speech": self.speech}, self.device, self.dtype).eval()

    def compute_rows(self, sample: Sample) -> Tensor:
        """Return (time, speech + text features). Tokens have no timestamps, so they are spread uniformly."""
        text = self.text_encoder.encode_text(get_transcript(sample))
        speech = self.prepare_features(sample)()["speech"].cpu()
        return torch.cat([speech, _pool_rows(text, len(speech))], dim=1)


def _pool_rows(rows: Tensor, count: int) -> Tensor:
    """Average-pool `rows`, (time, features), to (count, features)."""
    return F.adaptive_avg_pool1d(rows.T.cpu(), count).T


def _load_model(name: str, expected_input_name: str, dtype: torch.dtype) -> Any:
    directory = hub.locate_model(name, get_file_patterns(name))
    # WavLM does not support SDPA, so transformers selects each model's attention implementation.
    model = load_pretrained(
        AutoModel, directory, dtype, attention=None, optional_prefixes=("masked_spec_embed", "pooler.")
    )
    if model.main_input_name != expected_input_name:
        raise _create_model_type_error(name)
    return model


def _create_model_type_error(name: str) -> ConfigurationError:
    return ConfigurationError(
        _("“%(name)s” cannot be this encoder. Choose the wav2vec 2.0 kind for speech, and BERT for text.")
        % {"name": name}
    )
