from collections.abc import Iterable

from django.db import models
from django.utils.translation import get_language
from django.utils.translation import gettext_lazy as _

from modeling.labels import CLASSES

# Fits a spreadsheet cell, which holds 32,767 characters.
MAX_TEXT = 20_000
MAX_NAME = 100
# The columns of `Classified` that hold probabilities, in the order of CLASSES.
PROBABILITY_FIELDS = ("p_hc", "p_mci", "p_ad")


class Label(models.TextChoices):
    HC = "HC", _("Healthy control")
    MCI = "MCI", _("Mild cognitive impairment")
    AD = "AD", _("Dementia-level impairment")


class Classified(models.Model):
    """A predicted class, with probabilities if the run has a classification head."""

    label = models.CharField(max_length=3, choices=Label, blank=True)
    p_hc = models.FloatField(null=True)
    p_mci = models.FloatField(null=True)
    p_ad = models.FloatField(null=True)

    class Meta:
        abstract = True

    @property
    def probabilities(self) -> dict[str, float] | None:
        return map_probabilities(getattr(self, name) for name in PROBABILITY_FIELDS)


def map_probabilities(values: Iterable[float | None]) -> dict[str, float] | None:
    return {label: value for label, value in zip(CLASSES, values, strict=True) if value is not None} or None


def select_localized_text(text: str, english: str) -> str:
    """Return `english` if it is set and English is active, or else `text`."""
    return english if english and get_language() == "en" else text
