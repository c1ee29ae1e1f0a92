"""Settings and data checks of the SSL baseline. The web process imports this, so it must not import torch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from modeling.checks import check_splits
from modeling.messages import _
from modeling.normalization import choose_language
from modeling.pretrained.catalog import TOKENIZER_PATTERNS
from modeling.records import Sample
from modeling.settings import require_choice, validate_values

ENCODERS = {
    "speech_zh": "jonatasgrosman/wav2vec2-large-xlsr-53-chinese-zh-cn",
    "text_zh": "google-bert/bert-base-chinese",
    "speech_en": "microsoft/wavlm-base-plus",
    "text_en": "google-bert/bert-base-uncased",
}
PATTERNS = ("config.json", "preprocessor_config.json", "model.safetensors", *TOKENIZER_PATTERNS)
# These publish both formats, so pytorch_model.bin would double the download. Others may have only that file.
SAFETENSORS_MODELS = (ENCODERS["text_zh"], ENCODERS["text_en"])


@dataclass(frozen=True, kw_only=True)
class SslSettings:
    """Defaults follow the paper, except `epochs` and `excerpts`, which it does not specify."""

    # Maps each key of ENCODERS to a hub name or a directory. Omitted keys get their defaults.
    models: Mapping[str, str] = field(default_factory=dict)
    seed: int = 42
    epochs: int = 30
    # Random excerpts per training recording and epoch.
    excerpts: int = 10
    batch_size: int = 128
    learning_rate: float = 4e-5
    final_learning_rate: float = 1e-5
    dropout: float = 0.2

    def __post_init__(self) -> None:
        validate_values(vars(self))
        for role in self.models:
            require_choice("models", role, tuple(ENCODERS))
        models = {role: str(self.models.get(role) or default) for role, default in ENCODERS.items()}
        object.__setattr__(self, "models", models)

    def get_encoder_names(self, language_tag: str) -> tuple[str, str]:
        """Return the names of the speech encoder and the text encoder for `language_tag`."""
        language = choose_language(language_tag)
        return self.models[f"speech_{language}"], self.models[f"text_{language}"]

    def list_required_models(self, languages: Iterable[str]) -> list[tuple[str, tuple[str, ...]]]:
        """Return the name and file patterns of each distinct model that `languages` require."""
        names = {name for language in languages for name in self.get_encoder_names(language)}
        return [(name, get_file_patterns(name)) for name in sorted(names)]

    def compute_learning_rate(self, progress: float) -> float:
        """Interpolate linearly from `learning_rate` at `progress` 0 to `final_learning_rate` at 1."""
        return self.learning_rate + progress * (self.final_learning_rate - self.learning_rate)


def get_file_patterns(model_name: str) -> tuple[str, ...]:
    return PATTERNS if model_name in SAFETENSORS_MODELS else (*PATTERNS, "pytorch_model.bin")


def check_ssl_data(train: Sequence[Sample], dev: Sequence[Sample]) -> list[str]:
    """Return a message for each problem that prevents training."""
    problems = check_splits(train, dev, audio=True, transcripts=True)
    languages = {choose_language(sample.language) for sample in train}
    if train and any(choose_language(sample.language) not in languages for sample in dev):
        problems.append(_("The dev split has a language that the training split lacks."))
    return problems
