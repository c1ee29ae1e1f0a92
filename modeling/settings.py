"""Training settings and their limits. The form, the API, plans and the `train` command derive from these."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from modeling.errors import InvalidInputError
from modeling.messages import _
from modeling.pretrained.catalog import BACKBONES

OBJECTIVES = ("multi-task", "classification", "generation")
# The limits, by field name. They apply to `Settings` and to `modeling.baselines.SslSettings`.
CHOICES = {
    "backbone": tuple(BACKBONES),
    "objective": OBJECTIVES,
    "schedule": ("cosine", "linear", "constant"),
}
INTEGER_MINIMUMS = {"seed": 0, "epochs": 1, "excerpts": 1, "batch_size": 1, "rank": 1}
INTEGER_MAXIMUMS = {"seed": 2**31 - 1, "epochs": 1000, "rank": 1024}
POSITIVE_FIELDS = ("learning_rate", "projector_learning_rate", "final_learning_rate", "alpha")
FRACTION_FIELDS = ("weight_decay", "dropout")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of a dual-head run. Defaults follow the paper where it specifies a value."""

    backbone: str = "compact"
    # Maps each role of the backbone to a hub name or a directory. Omitted roles get their defaults.
    models: Mapping[str, str] = field(default_factory=dict)
    objective: str = "multi-task"
    seed: int = 42
    epochs: int = 10
    learning_rate: float = 1e-4
    # Higher, because the projector is randomly initialised. Only `compact` has one.
    projector_learning_rate: float = 1e-3
    schedule: str = "cosine"
    weight_decay: float = 0.005
    # Recordings per optimiser step. Gradients are accumulated, so memory use does not depend on it.
    batch_size: int = 4
    rank: int = 8
    alpha: float = 32
    dropout: float = 0.1

    def __post_init__(self) -> None:
        validate_values(vars(self))
        spec = BACKBONES[self.backbone]
        for role in self.models:
            require_choice("models", role, tuple(spec.roles))
        # Store the resolved names, so that a saved run still loads after a default changes.
        models = {role: str(spec.get_model_name(role, self.models)) for role in spec.roles}
        object.__setattr__(self, "models", models)

    @property
    def accepts_audio(self) -> bool:
        return BACKBONES[self.backbone].accepts_audio

    @property
    def classifies(self) -> bool:
        return self.objective != "generation"

    @property
    def generates(self) -> bool:
        return self.objective != "classification"


SCALAR_FIELDS = {setting.name: setting for setting in fields(Settings) if setting.name != "models"}


def validate_values(values: Mapping[str, Any]) -> None:
    """Raise InvalidInputError for the first of `values` that violates a limit other than a maximum."""
    for name, value in values.items():
        is_number = isinstance(value, int | float)
        context = {"name": name, "value": value, "minimum": (minimum := INTEGER_MINIMUMS.get(name))}
        if name in CHOICES:
            require_choice(name, value, CHOICES[name])
        if minimum is not None and not (isinstance(value, int) and value >= minimum):
            raise InvalidInputError(
                _("“%(name)s” must be a whole number, %(minimum)s or more, but is %(value)r.") % context
            )
        if name in POSITIVE_FIELDS and not (is_number and 0 < value < math.inf):
            raise InvalidInputError(_("“%(name)s” must be a number above 0, but is %(value)r.") % context)
        if name in FRACTION_FIELDS and not (is_number and 0 <= value < 1):
            raise InvalidInputError(
                _("“%(name)s” must be at least 0 and below 1, but is %(value)r.") % context
            )


def validate_new_run(values: Mapping[str, Any]) -> None:
    """Validate `values`, including INTEGER_MAXIMUMS. Stored runs are exempt, so that they always load."""
    validate_values(values)
    for name, maximum in INTEGER_MAXIMUMS.items():
        if values.get(name, 0) > maximum:
            raise InvalidInputError(
                _("“%(name)s” must be at most %(maximum)s, but is %(value)r.")
                % {"name": name, "maximum": maximum, "value": values[name]}
            )


def require_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InvalidInputError(
            _("“%(value)s” is not a choice for “%(name)s”. Choose from %(choices)s.")
            % {"value": value, "name": name, "choices": ", ".join(choices)}
        )
