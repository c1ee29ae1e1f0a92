from pathlib import Path

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from modeling.pretrained.catalog import BACKBONES
from reviewapp.models.common import Classified
from reviewapp.models.corpora import Recording, Split

AUDIO_BACKBONES = [name for name, spec in BACKBONES.items() if spec.accepts_audio]


class RunQuerySet(models.QuerySet["Run"]):
    def filter_speech_models(self) -> RunQuerySet:
        """Return the trained runs whose backbone accepts audio."""
        return self.filter(method=Run.Method.DUAL_HEAD, settings__backbone__in=AUDIO_BACKBONES).exclude(
            fingerprint=""
        )


class Run(models.Model):
    """One training run. `directory` holds its weights and metadata that is usable without the database."""

    class Method(models.TextChoices):
        DUAL_HEAD = "dual-head", gettext_lazy("Language model")
        SSL = "ssl", gettext_lazy("SSL model")
        FEW_SHOT = "few-shot", gettext_lazy("Few-shot service")
        MAJORITY = "majority", gettext_lazy("Control: majority class")
        SILENCE = "silence", gettext_lazy("Control: duration and silence")

    method = models.CharField(max_length=10, choices=Method, default=Method.DUAL_HEAD)
    recipe = models.CharField(
        max_length=64, db_index=True, help_text="A hash of all that decides the outcome."
    )
    data = models.TextField(help_text="The corpora and tasks, as they were asked for.")
    settings = models.JSONField(help_text="The method's settings, the seed among them.")
    targets = models.ForeignKey("Source", models.PROTECT, null=True, related_name="+")
    job = models.OneToOneField("Job", models.PROTECT, related_name="run")
    created_at = models.DateTimeField(auto_now_add=True)
    history = models.JSONField(default=list)
    best_epoch = models.PositiveIntegerField(null=True)
    fingerprint = models.CharField(max_length=64, blank=True)
    versions = models.JSONField(default=dict)

    objects = RunQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return _("Run %(number)d") % {"number": self.pk}

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    @property
    def directory(self) -> Path:
        return settings.RUNS_DIR / str(self.pk)

    def get_recordings(self, split: str) -> models.QuerySet[Recording]:
        return Recording.objects.filter(uses__run=self, uses__split=split)

    @property
    def trained(self) -> bool:
        """Whether `directory` holds weights. Baselines store none."""
        return self.method == self.Method.DUAL_HEAD and bool(self.fingerprint)


class RunRecording(models.Model):
    """A recording of a run's dataset. It is fixed at creation, so later imports do not change the run."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="members")
    recording = models.ForeignKey("Recording", models.CASCADE, related_name="uses")
    split = models.CharField(max_length=5, choices=Split)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "recording"], name="run_recording")]


class Prediction(Classified):
    run = models.ForeignKey(Run, models.CASCADE, related_name="predictions")
    recording = models.ForeignKey("Recording", models.CASCADE, related_name="predictions")
    reader = models.CharField(max_length=200, blank=True, help_text="What read the label out of the text.")
    trained_on = models.BooleanField()
    error = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "recording"], name="one_prediction")]


class GenerationScore(models.Model):
    """The similarity of a generated explanation (the candidate) to its target (the reference)."""

    prediction = models.ForeignKey(Prediction, models.CASCADE, related_name="scores")
    extractor = models.CharField(max_length=200)
    keywords = models.JSONField()
    target_keywords = models.JSONField()
    hit_rate = models.FloatField(null=True)
    f1 = models.FloatField()
    f1_truncated = models.FloatField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["prediction", "extractor"], name="one_generation_score")
        ]
