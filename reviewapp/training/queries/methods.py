"""The inputs and pretrained models that each training method requires."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from modeling.baselines import SslSettings, check_ssl_data
from modeling.checks import check_data, check_splits
from modeling.llm.few_shot import draw_examples
from modeling.pretrained.catalog import BACKBONES
from modeling.records import Sample
from modeling.settings import Settings
from reviewapp.models import Run


@dataclass(frozen=True)
class Method:
    kind: str
    settings: dict[str, Any]

    @classmethod
    def from_run(cls, run: Run) -> Method:
        return cls(run.method, run.settings)

    @property
    def generates(self) -> bool:
        return self.kind == Run.Method.DUAL_HEAD and Settings(**self.settings).generates

    @property
    def requires_labels(self) -> bool:
        return self.kind != Run.Method.DUAL_HEAD or Settings(**self.settings).classifies

    @property
    def reads_transcripts(self) -> bool:
        return self.kind == Run.Method.SSL or (
            self.kind == Run.Method.DUAL_HEAD and not Settings(**self.settings).accepts_audio
        )

    def list_required_models(self, languages: Iterable[str]) -> list[tuple[str, tuple[str, ...]]]:
        """Return the name and file patterns of each pretrained model."""
        if self.kind == Run.Method.SSL:
            return SslSettings(**self.settings).list_required_models(languages)
        if self.kind == Run.Method.DUAL_HEAD:
            roles = BACKBONES[self.settings["backbone"]].roles
            return [(self.settings["models"][role], spec.patterns) for role, spec in roles.items()]
        return []

    def find_data_problems(self, train: Sequence[Sample], dev: Sequence[Sample]) -> list[str]:
        if self.kind == Run.Method.DUAL_HEAD:
            return check_data(train, dev, Settings(**self.settings))
        if self.kind == Run.Method.SSL:
            return check_ssl_data(train, dev)
        if self.kind == Run.Method.FEW_SHOT:
            draw_examples(train, self.settings["seed"])  # Raises if a class has too few examples.
        return check_splits(train, None, audio=True)
