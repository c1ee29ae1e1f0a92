import uuid
from datetime import datetime
from pathlib import Path

from django.conf import settings
from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Coalesce
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from modeling.normalization import fold_participant_code
from reviewapp.models.common import MAX_NAME, Label
from reviewapp.models.label_rules import LabelRule, LabelSource, ScoreThresholds


class Split(models.TextChoices):
    TRAIN = "train", _("Training set")
    DEV = "dev", _("Development set")
    TEST = "test", _("Test set")
    NONE = "", _("No split")


class Release(models.TextChoices):
    ADRESS = "adress", "ADReSS"
    ADRESSO = "adresso", "ADReSSo"
    NCMMSC = "ncmmsc", "NCMMSC"


# Both releases are subsets of the Pitt corpus.
PITT = (Release.ADRESS, Release.ADRESSO)
LANGUAGES = {"zh": _("Chinese"), "en": _("English")}
SEXES = {"F": _("Female"), "M": _("Male")}
# The numeric fields of Visit.
MEASURES = {"age": _("Age"), "moca": "MoCA", "hkbc": "HKBC", "mmse": "MMSE"}
# The fields of Visit that a manifest can set.
VISIT_FIELDS = ("label", "moca", "hkbc", "mmse", "age", "sex")


class Corpus(models.Model):
    class Classes(models.TextChoices):
        THREE = "HC,MCI,AD", "HC / MCI / AD"
        TWO = "HC,AD", "HC / AD"

    name = models.CharField(max_length=MAX_NAME, unique=True)
    classes = models.CharField(max_length=10, choices=Classes, default=Classes.THREE)
    label_source = models.CharField(
        max_length=19, choices=LabelSource, default=LabelSource.DIAGNOSIS_OR_SCORES
    )
    education_variable = models.CharField(max_length=MAX_NAME, blank=True)
    # The fields of each ScoreThresholds. An empty list selects the paper's thresholds.
    score_thresholds = models.JSONField(default=list)
    # The column and value mapping of the last import.
    import_mapping = models.JSONField(default=dict)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("corpus", args=[self.pk])

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.classes.split(","))

    @property
    def label_rule(self) -> LabelRule:
        thresholds = tuple(ScoreThresholds(**fields) for fields in self.score_thresholds or [{}])
        return LabelRule(self.label_source, self.education_variable, thresholds)

    def find_participant(self, code: str) -> Participant | None:
        """Return the participant whose code matches `code` in any case or character width."""
        key, stored_codes = fold_participant_code(code), self.participants.values_list("code", flat=True)
        matches = self.participants.filter(
            code__in=[stored for stored in stored_codes if fold_participant_code(stored) == key]
        )
        # A corpus may contain "Ｐ1", "p1" and "P1". The closest spelling takes precedence.
        return (
            matches.filter(code=code).first() or matches.filter(code__iexact=code).first() or matches.first()
        )

    def get_label_error(self, label: str | None) -> str | None:
        if not label or label in self.labels:
            return None
        message = _("The label %(label)s is not among this corpus's classes (%(classes)s).")
        return message % {"label": label, "classes": self.classes}


class Participant(models.Model):
    """The unit of splitting and of the bootstrap."""

    corpus = models.ForeignKey(Corpus, models.CASCADE, related_name="participants")
    code = models.CharField(max_length=MAX_NAME)
    split = models.CharField(max_length=5, choices=Split, blank=True)
    # Moved from train to dev by the app. A manifest that still says "train" is not in conflict.
    drawn_for_dev = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["corpus", "code"], name="participant_code")]


class Visit(models.Model):
    """One assessment of a participant. It has one label."""

    participant = models.ForeignKey(Participant, models.CASCADE, related_name="visits")
    code = models.CharField(max_length=MAX_NAME, blank=True)
    # The result of the corpus's label rule, stored because queries filter and group by it.
    label = models.CharField(max_length=3, choices=Label, blank=True)
    diagnosis = models.CharField(max_length=3, choices=Label, blank=True)
    moca = models.FloatField(null=True)
    hkbc = models.FloatField(null=True)
    mmse = models.FloatField(null=True)
    age = models.FloatField(null=True)
    sex = models.CharField(max_length=1, choices=SEXES, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["participant", "code"], name="visit_code")]

    @property
    def scored_label(self) -> str | None:
        """The class of the scores under the corpus's thresholds. Runs up to three queries."""
        rule, education = self.participant.corpus.label_rule, None
        if rule.education_variable and self.pk:
            values = self.variable_values.filter(variable__name=rule.education_variable)
            education = values.values_list("number", flat=True).first()
        return rule.classify_scores(self.moca, self.hkbc, education) or None


class RecordingQuerySet(models.QuerySet["Recording"]):
    def filter_in_use(self) -> RecordingQuerySet:
        """Return the recordings that a study's case, a run's dataset or a prediction references."""
        condition = Q()
        for relation in ("cases", "uses", "predictions"):
            condition |= Q(
                Exists(Recording.objects.filter(pk=OuterRef("pk"), **{f"{relation}__isnull": False}))
            )
        return self.filter(condition)

    def filter_same_audio(self, others: RecordingQuerySet) -> RecordingQuerySet:
        """Return `others`, identical files in any corpus, and acoustic matches in the same corpus."""
        originals = others.values_list(Coalesce("same_as", "pk", output_field=models.BigIntegerField()))
        return self.filter(
            Q(sha256__in=others.values("sha256")) | Q(pk__in=originals) | Q(same_as__in=originals)
        )


class CurrentRecordingManager(models.Manager["Recording"]):
    """Excludes superseded takes, also from `corpus.recordings` and `visit.recordings`.

    Foreign keys, cascades, joins and `Recording._base_manager` include them.
    """

    def get_queryset(self) -> models.QuerySet[Recording]:
        return super().get_queryset().filter(superseded=False)


RecordingManager = CurrentRecordingManager.from_queryset(RecordingQuerySet)


def build_warning_filter(warning: str) -> Q:
    """Return the condition for `warning`: one of modeling.audio.quality.FAULTS, or "duplicated"."""
    if warning != "duplicated":
        return Q(faults__contains=warning)
    return Q(same_as__isnull=False) | Q(pk__in=Recording.objects.exclude(same_as=None).values("same_as"))


class Recording(models.Model):
    # File names and row order can reveal labels, so files are stored under a random id.
    public_id = models.UUIDField(default=uuid.uuid4, unique=True)
    corpus = models.ForeignKey(Corpus, models.CASCADE, related_name="recordings")
    visit = models.ForeignKey(Visit, models.CASCADE, related_name="recordings")
    task = models.ForeignKey("SpeechTask", models.PROTECT, related_name="recordings")
    code = models.CharField(max_length=255)
    language = models.CharField(max_length=2, choices=LANGUAGES, default="zh")
    imported_path = models.TextField(help_text="Blank for one that was collected or screened here.")
    recorded_at = models.DateTimeField(null=True, help_text="Known only for one that was collected here.")
    sha256 = models.CharField(max_length=64)
    seconds = models.FloatField()
    peaks = models.BinaryField()
    pauses = models.JSONField(default=list, help_text="The start and end of each long one, in seconds.")
    contour = models.BinaryField(default=b"", help_text="What modeling.matching compares.")
    faults = models.CharField(max_length=50, blank=True, help_text="Those of modeling.quality, with spaces.")
    same_as = models.ForeignKey("self", models.SET_NULL, null=True, related_name="copies")
    release = models.CharField(max_length=10, choices=Release, blank=True)
    # For a take from a phone: its order among the visit's takes, and whether another take is used instead.
    sequence = models.PositiveBigIntegerField(default=0)
    superseded = models.BooleanField(default=False)

    objects = RecordingManager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["corpus", "code"], name="recording_code")]

    @property
    def directory(self) -> Path:
        return settings.MEDIA_ROOT / "recordings" / str(self.public_id)

    @property
    def original(self) -> Path:
        return self.directory / "original"

    @property
    def playback(self) -> Path:
        return self.directory / "playback.flac"


class LabelChangeQuerySet(models.QuerySet["LabelChange"]):
    def filter_affecting(
        self, recordings: models.QuerySet[Recording], since: datetime
    ) -> LabelChangeQuerySet:
        return self.filter(Exists(recordings.filter(visit=OuterRef("visit"))), at__gt=since)


class LabelChange(models.Model):
    """A change of `visit.label`. Results created before `at` show a warning."""

    visit = models.ForeignKey(Visit, models.CASCADE, related_name="label_changes")
    before = models.CharField(max_length=3, choices=Label, blank=True)
    after = models.CharField(max_length=3, choices=Label, blank=True)
    at = models.DateTimeField(auto_now_add=True)

    objects = LabelChangeQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
