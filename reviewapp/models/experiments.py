from django.db import models
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from reviewapp.models.common import MAX_NAME


class Experiment(models.Model):
    class Preset(models.TextChoices):
        METHODS = "methods", _("Comparison of methods")
        ABLATION = "ablation", _("Ablation of the three objectives")
        JOINT = "joint", _("Separate against joint training")
        VOTING = "voting", _("Voting across tasks")

    name = models.CharField(max_length=MAX_NAME, unique=True)
    preset = models.CharField(max_length=10, choices=Preset)
    plan = models.JSONField(help_text="The experiment's file, as it was started.")
    keyword_model = models.CharField(max_length=200, blank=True, help_text="Blank for the local extractor.")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("experiment", args=[self.pk])


class Cell(models.Model):
    """Links a method and condition to a run. A run can belong to several cells and experiments."""

    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="cells")
    method = models.CharField(max_length=50)
    corpus = models.ForeignKey("Corpus", models.PROTECT)
    task = models.ForeignKey("SpeechTask", models.PROTECT)
    held_out = models.BooleanField(default=False)
    run = models.ForeignKey("Run", models.PROTECT, related_name="cells")

    class Meta:
        ordering = ["pk"]
