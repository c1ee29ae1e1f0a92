from django.db import models
from django.db.models import Count, Q, QuerySet
from django.utils.translation import gettext_lazy as _

from reviewapp.models.common import MAX_NAME, Label
from reviewapp.models.corpora import Recording, Split


class SourceQuerySet(models.QuerySet["Source"]):
    def annotate_counts(self) -> SourceQuerySet:
        flag_counts = {
            flag: Count("explanations", filter=Q(**{f"explanations__{flag}": True}))
            for flag in ("cut", "contradicts", "trained_on")
        }
        return self.annotate(count=Count("explanations"), **flag_counts).order_by("pk")


class Source(models.Model):
    """The author of a set of explanations, which can span corpora."""

    class Kind(models.TextChoices):
        IMPORT = "import", _("Imported")
        TEACHER = "teacher", _("Teacher")
        RUN = "run", _("Trained model")
        REVISIONS = "revisions", _("Clinicians' revisions")

    name = models.CharField(max_length=MAX_NAME, unique=True)
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.IMPORT)
    run = models.ForeignKey("Run", models.PROTECT, null=True, related_name="sources")
    saw_label = models.BooleanField(default=True)  # True if unknown.
    # A source of kind REVISIONS stores only revised texts. `base` provides the other targets.
    base = models.ForeignKey("self", models.PROTECT, null=True, related_name="+")
    scored_low = models.ManyToManyField(Recording, related_name="+")

    objects = SourceQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.name

    def get_target_texts(self, recordings: QuerySet[Recording]) -> dict[int, str]:
        """Return the target text by recording id.

        A revision applies only while its participant is in the train split, because dev may be drawn later.
        """
        explanations = self.explanations.filter(recording__in=recordings)
        if self.base is None:
            return dict(explanations.values_list("recording", "text"))
        explanations = explanations.filter(recording__visit__participant__split=Split.TRAIN)
        return self.base.get_target_texts(recordings) | dict(explanations.values_list("recording", "text"))

    def exclude_low_scored(self, recordings: QuerySet[Recording]) -> QuerySet[Recording]:
        """Return `recordings` without the training recordings in `scored_low` of this source or its bases."""
        if self.base is None:
            return recordings
        low_scored = self.scored_low.filter(visit__participant__split=Split.TRAIN)
        return self.base.exclude_low_scored(recordings).exclude(pk__in=low_scored)


class Explanation(models.Model):
    """Immutable once a study or a run uses its recording, so that a rating references the rated text."""

    source = models.ForeignKey(Source, models.PROTECT, related_name="explanations")
    recording = models.ForeignKey("Recording", models.CASCADE, related_name="explanations")
    text = models.TextField()
    prediction = models.CharField(max_length=3, choices=Label, blank=True)
    cut = models.BooleanField(default=False, help_text="Generation stopped at the token limit.")
    contradicts = models.BooleanField(default=False, help_text="The text argues for another category.")
    trained_on = models.BooleanField(default=False, help_text="The model was trained on this participant.")
    # The teacher's two stages.
    analysis = models.ForeignKey("Reply", models.SET_NULL, null=True, related_name="+")
    distillation = models.ForeignKey("Reply", models.SET_NULL, null=True, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["recording", "source"], name="one_explanation")]
        # Covering indexes, so that statistics do not read `text`.
        indexes = [
            models.Index(
                fields=["recording", "source", "prediction", "trained_on"], name="explanation_without_text"
            ),
            models.Index(
                fields=["source", "recording", "cut", "contradicts", "trained_on"], name="source_marks"
            ),
        ]
