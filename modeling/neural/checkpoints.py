"""Save and restore the state of an unfinished run, in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from modeling.errors import InvalidStateError
from modeling.messages import _
from modeling.neural.dual_head import DualHead
from modeling.neural.storage import write_tensors
from modeling.records import Epoch

CHECKPOINT_FILE_NAME = "checkpoint.safetensors"


@dataclass
class TrainingState:
    """The random state and the learning rate are derived from `step`, so they are not stored."""

    step: int = 0
    # The sum over the recordings processed in the current epoch.
    epoch_loss: float = 0.0
    history: tuple[Epoch, ...] = ()
    best_weights: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class CheckpointStore:
    directory: Path
    # The serialised settings and data fingerprints, which must be equal on resume.
    run_key: str
    model: DualHead
    optimizer: torch.optim.Optimizer

    def save_state(self, state: TrainingState) -> None:
        tensors = {f"best/{name}": weight for name, weight in state.best_weights.items()}
        for name, parameter in self.model.get_trainable_weights().items():
            tensors[f"current/{name}"] = parameter
            tensors |= {f"{key}/{name}": t for key, t in self.optimizer.state[parameter].items()}
        metadata = [self.run_key, state.step, state.epoch_loss, [asdict(epoch) for epoch in state.history]]
        write_tensors(self.directory / CHECKPOINT_FILE_NAME, tensors, {"state": json.dumps(metadata)})

    def restore_state(self) -> TrainingState:
        """Load the checkpoint into the model and the optimiser. Return the initial state if there is none."""
        path = self.directory / CHECKPOINT_FILE_NAME
        if not path.exists():
            return TrainingState()
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(path, "pt") as file:
                run_key, step, epoch_loss, history = json.loads(file.metadata()["state"])
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, name = key.split("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except SafetensorError as error:
            raise InvalidStateError(
                _("The checkpoint %(path)s is damaged. Start a new run.") % {"path": path}
            ) from error
        if run_key != self.run_key:
            raise InvalidStateError(
                _("The settings or the data have changed since this run began. Start a new run.")
            )

        self.model.set_trainable_weights(groups.pop("current"))
        best_weights = groups.pop("best", {})
        names = {parameter: name for name, parameter in self.model.get_trainable_weights().items()}
        ordered_names = [
            names[parameter] for group in self.optimizer.param_groups for parameter in group["params"]
        ]
        optimizer_state = {
            index: {key: tensors[name] for key, tensors in groups.items() if name in tensors}
            for index, name in enumerate(ordered_names)
        }
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": optimizer_state})
        return TrainingState(step, epoch_loss, tuple(Epoch(**epoch) for epoch in history), best_weights)


def remove_checkpoint(directory: Path) -> None:
    for path in (directory / CHECKPOINT_FILE_NAME, *directory.glob("*.partial")):
        path.unlink(missing_ok=True)
