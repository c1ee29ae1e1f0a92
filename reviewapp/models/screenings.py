from django.db import models
from django.urls import reverse
from django.utils.translation import gettext as _

from modeling.audio import quality
from reviewapp.models.common import Classified


class Screening(models.Model):
    """The classification of one visit by one run."""

    visit = models.ForeignKey("Visit", models.CASCADE, related_name="screenings")
    run = models.ForeignKey("Run", models.PROTECT, related_name="screenings")
    job = models.OneToOneField("Job", models.PROTECT, related_name="screening")
    # The run's test metrics when the screening finished, so that its report does not change with them.
    test_metrics = models.JSONField(null=True)

    class Meta:
        ordering = ["-pk"]

    def get_absolute_url(self) -> str:
        return reverse("screening", args=[self.pk])


class Finding(Classified):
    """The run's output for one recording. Its fields are blank until the screening's job is done."""

    screening = models.ForeignKey(Screening, models.CASCADE, related_name="findings")
    recording = models.ForeignKey("Recording", models.CASCADE, related_name="findings")
    explanation = models.TextField(blank=True)
    cut = models.BooleanField(default=False)
    contradicts = models.BooleanField(default=False)
    trained_on = models.BooleanField(default=False)
    # Faults are flags, not messages, so that they can be shown in each user's language.
    silent = models.BooleanField(default=False)
    clipped = models.BooleanField(default=False)
    short = models.BooleanField(default=False)
    speechless = models.BooleanField(default=False)
    error = models.TextField(blank=True)

    class Meta:
        ordering = ["pk"]

    @property
    def problems(self) -> list[str]:
        """Messages for the audio's faults, and the reason for a missing label."""
        messages = [quality.describe_fault(fault) for fault in quality.FAULTS if getattr(self, fault)]
        if self.speechless:
            messages.append(_("The recording holds next to no speech."))
        if self.explanation and not self.label:
            messages.append(_("The explanation states no category."))
        return [*messages, self.error] if self.error else messages
