"""The rule that computes a visit's label from its diagnosis and scores."""

from dataclasses import dataclass

from django.db import models
from django.utils.translation import gettext_lazy as _

from modeling.labels import CLASSES, CUTOFFS


class LabelSource(models.TextChoices):
    DIAGNOSIS_OR_SCORES = "diagnosis_or_scores", _("The clinical diagnosis, or the scores if there is none")
    DIAGNOSIS = "diagnosis", _("The clinical diagnosis only")
    SCORES = "scores", _("The scores only")


@dataclass(frozen=True)
class ScoreThresholds:
    """The lowest MoCA and HKBC scores of HC and MCI, from `min_education_years` upwards."""

    min_education_years: int = 0
    moca_hc: int = CUTOFFS["moca"][0]
    moca_mci: int = CUTOFFS["moca"][1]
    hkbc_hc: int = CUTOFFS["hkbc"][0]
    hkbc_mci: int = CUTOFFS["hkbc"][1]


@dataclass(frozen=True)
class LabelRule:
    """`thresholds` ascend by education from 0 years. `education_variable` names a number variable."""

    source: str = LabelSource.DIAGNOSIS_OR_SCORES
    education_variable: str = ""
    thresholds: tuple[ScoreThresholds, ...] = (ScoreThresholds(),)

    def classify_scores(self, moca: float | None, hkbc: float | None, education: float | None) -> str:
        """Return the more severe class of the two scores, or "" if a required value is missing."""
        row = self.thresholds[0]
        if len(self.thresholds) > 1:
            if education is None or education < 0:
                return ""
            row = [row for row in self.thresholds if row.min_education_years <= education][-1]
        scales = ((moca, row.moca_hc, row.moca_mci), (hkbc, row.hkbc_hc, row.hkbc_mci))
        severities = [(score < hc) + (score < mci) for score, hc, mci in scales if score is not None]
        return CLASSES[max(severities)] if severities else ""

    def select_label(self, diagnosis: str, score_class: str) -> str:
        """Return the label that `source` selects, or "" if there is none."""
        if self.source == LabelSource.SCORES:
            return score_class
        return diagnosis if diagnosis or self.source == LabelSource.DIAGNOSIS else score_class
