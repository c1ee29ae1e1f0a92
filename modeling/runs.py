"""The metadata of a finished run, stored as run.json beside its weights."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from modeling.errors import InvalidInputError
from modeling.messages import _
from modeling.records import Epoch
from modeling.settings import Settings

METADATA_FILE_NAME = "run.json"
WEIGHTS_FILE_NAME = "weights.safetensors"


@dataclass(frozen=True)
class Run:
    settings: Settings
    classes: tuple[str, ...]
    # Digests of the training and dev samples together, and of the dev samples alone.
    fingerprint: str
    dev_fingerprint: str
    history: tuple[Epoch, ...]
    # The 1-based number of the epoch whose weights were saved.
    best_epoch: int
    # In tokens. It determines the default token limit of generation.
    longest_target: int
    versions: dict[str, str]

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, ensure_ascii=False) + "\n"


def read_run(directory: str | Path) -> Run:
    try:
        fields = json.loads(Path(directory, METADATA_FILE_NAME).read_text(encoding="utf-8"))
        fields["settings"] = Settings(**fields["settings"])
        fields["classes"] = tuple(fields["classes"])
        fields["history"] = tuple(Epoch(**epoch) for epoch in fields["history"])
        return Run(**fields)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InvalidInputError(
            _("“%(directory)s” does not contain a finished run: run.json is missing or invalid.")
            % {"directory": directory}
        ) from error
