"""The registry of backbones and their files. The web process imports this, so it must not import torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from modeling.errors import ConfigurationError
from modeling.messages import _
from modeling.pretrained import hub

BERTSCORE_MODEL = "google-bert/bert-base-multilingual-cased"
TOKENIZER_PATTERNS = ("tokenizer*", "vocab.*", "merges.txt", "*_tokens*.json", "chat_template*")
WHISPER_PATTERNS = (
    "config.json",
    "preprocessor_config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
)
LANGUAGE_MODEL_PATTERNS = (
    "*config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
    *TOKENIZER_PATTERNS,
)


@dataclass(frozen=True)
class Role:
    """One pretrained model within a backbone."""

    # The hub name. None if the model is not on the hub, so that the user must supply a directory.
    default: str | None
    patterns: tuple[str, ...]
    # Whether the model is part of the feature cache key.
    affects_features: bool = True


@dataclass(frozen=True)
class BackboneSpec:
    roles: Mapping[str, Role]
    # Dotted paths, because importing the classes imports torch.
    encoder: str | None
    backbone: str

    @property
    def accepts_audio(self) -> bool:
        """False for a backbone without an encoder, whose input is the transcript."""
        return self.encoder is not None

    def get_model_name(self, role: str, models: Mapping[str, str]) -> str:
        """Return `models[role]`, or the role's default if that is missing or empty."""
        name = models.get(role) or self.roles[role].default
        if not name:
            raise ConfigurationError(
                _("The model “%(role)s” cannot be downloaded automatically. Give the folder that holds it.")
                % {"role": role}
            )
        return name

    def locate_role(self, role: str, models: Mapping[str, str]) -> Path:
        """Return the directory of the model for `role`, downloading it if necessary."""
        return hub.locate_model(self.get_model_name(role, models), self.roles[role].patterns)


BACKBONES: dict[str, BackboneSpec] = {
    "compact": BackboneSpec(
        roles={
            "encoder": Role("openai/whisper-base", WHISPER_PATTERNS),
            "language_model": Role(
                "HuggingFaceTB/SmolLM2-135M-Instruct", LANGUAGE_MODEL_PATTERNS, affects_features=False
            ),
        },
        encoder="modeling.neural.backbones.compact.CompactEncoder",
        backbone="modeling.neural.backbones.compact.CompactBackbone",
    ),
    "kimi-audio": BackboneSpec(
        roles={
            # The detokenizer and the vocoder only synthesise speech, and would double the download.
            "model": Role(
                "moonshotai/Kimi-Audio-7B-Instruct",
                (
                    "config.json",
                    "model.safetensors.index.json",
                    "model-*.safetensors",
                    "tiktoken.model",
                    "whisper-large-v3/*",
                ),
            ),
            "speech_tokenizer": Role("THUDM/glm-4-voice-tokenizer", WHISPER_PATTERNS),
        },
        encoder="modeling.neural.backbones.kimi_audio.encoder.KimiEncoder",
        backbone="modeling.neural.backbones.kimi_audio.backbone.KimiBackbone",
    ),
    "salmonn": BackboneSpec(
        roles={
            "checkpoint": Role("tsinghua-ee/SALMONN-7B", ("salmonn_7b_v0.pth",)),
            "whisper": Role("openai/whisper-large-v2", WHISPER_PATTERNS),
            "beats": Role(None, ("BEATs_iter3_plus_AS2M_finetuned_on_AS2M_cpt2.pt",)),
            "language_model": Role(
                "lmsys/vicuna-7b-v1.5",
                ("config.json", "pytorch_model*", "tokenizer.model"),
                affects_features=False,
            ),
        },
        encoder="modeling.neural.backbones.salmonn.encoder.SalmonnEncoder",
        backbone="modeling.neural.backbones.salmonn.backbone.SalmonnBackbone",
    ),
    "qwen2.5-omni": BackboneSpec(
        roles={"model": Role("Qwen/Qwen2.5-Omni-7B", LANGUAGE_MODEL_PATTERNS)},
        encoder="modeling.neural.backbones.qwen_omni.QwenOmniEncoder",
        backbone="modeling.neural.backbones.qwen_omni.QwenOmniBackbone",
    ),
    "text": BackboneSpec(
        roles={"language_model": Role("Qwen/Qwen3-8B", LANGUAGE_MODEL_PATTERNS, affects_features=False)},
        encoder=None,
        backbone="modeling.neural.baselines.text.TextBackbone",
    ),
}
