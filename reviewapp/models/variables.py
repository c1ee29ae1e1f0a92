"""Additional typed columns of a corpus, with one value per visit. Raters never receive them."""

import datetime
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from reviewapp.models.common import MAX_NAME

MAX_VALUE_LENGTH = 1000
type Value = float | datetime.date | str


class Variable(models.Model):
    class Kind(models.TextChoices):
        NUMBER = "number", _("Numeric")
        DATE = "date", _("Date")
        CATEGORY = "category", _("Categorical")
        TEXT = "text", _("Free text")

    corpus = models.ForeignKey("Corpus", models.CASCADE, related_name="variables")
    name = models.CharField(max_length=MAX_NAME)
    kind = models.CharField(max_length=8, choices=Kind)

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["corpus", "name"], name="variable_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def value_field(self) -> str:
        """The field of VariableValue that holds this variable's values."""
        return "text" if self.kind == self.Kind.CATEGORY else str(self.kind)

    def load_values(self) -> dict[int, Any]:
        """Return the values by visit id."""
        return dict(self.values.values_list("visit", self.value_field))


class VariableValue(models.Model):
    """A missing value has no row."""

    variable = models.ForeignKey(Variable, models.CASCADE, related_name="values")
    visit = models.ForeignKey("Visit", models.CASCADE, related_name="variable_values")
    number = models.FloatField(null=True)
    date = models.DateField(null=True)
    text = models.CharField(max_length=MAX_VALUE_LENGTH, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["visit", "variable"], name="visit_variable"),
            models.CheckConstraint(
                condition=Q(number__isnull=False, date=None, text="")
                | Q(number=None, date__isnull=False, text="")
                | Q(number=None, date=None) & ~Q(text=""),
                name="variable_has_one_value",
            ),
        ]

    @property
    def value(self) -> Value:
        return self.number if self.number is not None else self.date or self.text
