"""The vote and cautions of a screening, shared by the page, the report, the API and the command."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from django.utils.translation import gettext as _

from modeling.metrics.voting import majority
from reviewapp.clinic.queries.recomputation import describe_recomputations
from reviewapp.models import Finding, Recording, Run, Screening, Split
from reviewapp.models.common import Label
from reviewapp.training.queries.evaluation import compute_test_metrics

# Below this, a 95% interval around an accuracy of 70% is wider than ±16 points.
MIN_TEST_RECORDING_COUNT = 30


class ScreeningResult:
    def __init__(self, run: Run, findings: Sequence[Finding], screening: Screening | None = None) -> None:
        self.run, self.findings, self.screening = run, findings, screening
        self.labels_by_task: dict[str, list[str]] = defaultdict(list)
        for finding in findings:
            if finding.label:
                self.labels_by_task[finding.recording.task.code].append(finding.label)
        self.label = majority(self.labels_by_task)
        self.votes = Counter(majority({task: labels}) for task, labels in self.labels_by_task.items())

    @classmethod
    def from_screening(cls, screening: Screening) -> ScreeningResult:
        findings = screening.findings.select_related("recording__task").defer("recording__peaks")
        return cls(screening.run, list(findings), screening)

    @property
    def label_name(self) -> str:
        return f"{Label(self.label).label} ({self.label})" if self.label else _("No verdict")

    @property
    def agreement_text(self) -> str:
        if not self.label:
            return _("No recording could be judged. Check the microphone and record again.")
        counts = {"votes": self.votes[self.label], "tasks": self.votes.total()}
        return _("Tasks that voted for it: %(votes)d of %(tasks)d.") % counts

    @property
    def has_disagreement(self) -> bool:
        return len({finding.label for finding in self.findings} - {""}) > 1

    @property
    def is_tied(self) -> bool:
        return list(self.votes.values()).count(self.votes[self.label]) > 1

    @cached_property
    def test_metrics(self) -> dict[str, Any]:
        metrics = (self.screening and self.screening.test_metrics) or compute_test_metrics(self.run)
        return {name: metrics[name] for name in ("accuracy", "recordings")}

    @property
    def accuracy_text(self) -> str:
        if self.test_metrics["accuracy"] is None:
            return _("This model has no test result, so how often it is right is unknown.")
        return _(
            "This model was right on %(accuracy)s of its %(count)d test recordings. That is for single "
            "recordings, not for the vote, and may not hold for other people or devices."
        ) % {"accuracy": f"{self.test_metrics['accuracy']:.1%}", "count": self.test_metrics["recordings"]}

    @property
    def notice(self) -> str:
        return _(
            "This is screening support, not a diagnosis. "
            "A clinician must weigh it with the history and an examination."
        )

    @cached_property
    def cautions(self) -> list[str]:
        cautions = list(self._build_change_cautions())
        return (
            [*cautions, *self._build_vote_cautions(), *self._build_model_cautions()]
            if self.label
            else cautions
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "run": self.run.pk,
            "results": [_serialize_finding(finding) for finding in self.findings],
            "vote": {"label": self.label, "disagreement": self.has_disagreement, "tied": self.is_tied},
            "test": self.test_metrics,
            "cautions": self.cautions,
            "notice": self.notice,
        }

    def _build_change_cautions(self) -> Iterator[str]:
        if self.screening:
            yield from describe_recomputations(self.screening, self.findings)
        if codes := [
            finding.recording.task.code for finding in self.findings if finding.recording.superseded
        ]:
            yield _("This result uses recordings that have since been replaced: %(tasks)s. Screen again.") % {
                "tasks": ", ".join(codes)
            }

    def _build_vote_cautions(self) -> Iterator[str]:
        if self.has_disagreement:
            description = "; ".join(
                f"{task} {'/'.join(labels)}" for task, labels in self.labels_by_task.items()
            )
            yield _("The tasks disagree: %(labels)s.") % {"labels": description}
        if self.is_tied:
            yield _("The vote is tied. Only the fixed order of tasks (AFT, FPD, CTD, PR) decided it.")
        checksums = [finding.recording.sha256 for finding in self.findings if finding.label]
        if len(set(checksums)) < len(checksums):
            yield _("The same file was given more than once, so these votes are not independent.")
        if any(finding.label and (finding.short or finding.clipped) for finding in self.findings):
            yield _(
                "The result rests on a recording that is very short or distorted. Consider recording again."
            )
        if unlabeled_count := sum(not finding.label for finding in self.findings):
            yield _("Recordings with no verdict, and so no vote: %(count)d.") % {"count": unlabeled_count}

    def _build_model_cautions(self) -> Iterator[str]:
        if any(finding.trained_on for finding in self.findings):
            yield _(
                "The model was trained on this participant, or on someone with the same code in another "
                "corpus. If it is the same person, this result is no independent evidence."
            )
        training_recordings = Recording.objects.filter(uses__run=self.run, uses__split=Split.TRAIN)
        rows = training_recordings.values_list("task__code", "language", "corpus__classes").distinct()
        tasks, languages, classes = ({row[index] for row in rows} for index in range(3))
        if untrained_tasks := [task for task in self.labels_by_task if task not in tasks]:
            yield _("The model was not trained on these tasks: %(tasks)s.") % {
                "tasks": ", ".join(untrained_tasks)
            }
        if any(finding.recording.language not in languages for finding in self.findings):
            yield _("The model was not trained on this language.")
        if not any(Label.MCI in class_names for class_names in classes):
            yield _("The model knows only HC and AD. It cannot find mild cognitive impairment.")
        if 0 < self.test_metrics["recordings"] < MIN_TEST_RECORDING_COUNT:
            yield _("The model's test set is too small for its accuracy to be relied on.")


def _serialize_finding(finding: Finding) -> dict[str, Any]:
    return {
        "recording": finding.recording.code,
        "task": finding.recording.task.code,
        "probabilities": finding.probabilities,
        "label": finding.label or None,
        "explanation": finding.explanation or None,
        "cut": finding.cut,
        "contradicts": finding.contradicts,
        "trained_on": finding.trained_on,
        "problems": finding.problems,
    }
