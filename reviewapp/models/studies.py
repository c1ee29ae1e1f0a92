import uuid

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from reviewapp.models.answers import CASE_ENDING_SCOPES, SCORES, Submission
from reviewapp.models.common import MAX_NAME, select_localized_text
from reviewapp.models.speech_tasks import Material


class Study(models.Model):
    class State(models.TextChoices):
        DRAFT = "draft", _("Not yet open")
        OPEN = "open", _("In progress")
        CLOSED = "closed", _("Closed")

    name = models.CharField(max_length=MAX_NAME, unique=True)
    state = models.CharField(max_length=10, choices=State, default=State.DRAFT)
    seed = models.PositiveIntegerField()
    blinded = models.BooleanField(default=False, help_text="Sources are unnamed, and come one at a time.")
    steps = models.PositiveSmallIntegerField(default=1, help_text="Pages per case: if blinded, one a source.")
    overlap = models.PositiveSmallIntegerField(
        default=0, help_text="The percentage of cases that are shared."
    )
    raters_per_shared_case = models.PositiveSmallIntegerField(default=2)
    quote_links = models.BooleanField(default=False, help_text="Quotes are looked up in the transcript.")
    keyword_model = models.CharField(max_length=200, blank=True, help_text="Blank for the local extractor.")
    # False while the cases and assignments are being written, which takes several transactions.
    is_assigned = models.BooleanField(default=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("study", args=[self.pk])


class Criterion(models.Model):
    study = models.ForeignKey(Study, models.CASCADE, related_name="criteria")
    key = models.SlugField(help_text="The column's name in exports.")
    name = models.CharField(max_length=MAX_NAME)
    name_en = models.CharField(max_length=MAX_NAME, blank=True)
    rubric = models.TextField(help_text="Six lines: the question, then the words for scores 1 to 5.")
    rubric_en = models.TextField(blank=True)

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["study", "key"], name="criterion_key")]

    def __str__(self) -> str:
        return select_localized_text(self.name, self.name_en)

    @property
    def question(self) -> str:
        return select_localized_text(self.rubric, self.rubric_en).splitlines()[0]

    @property
    def levels(self) -> list[str]:
        return select_localized_text(self.rubric, self.rubric_en).splitlines()[1:]


class Arm(models.Model):
    """A source under review in a study."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="arms")
    source = models.ForeignKey("Source", models.PROTECT, related_name="arms")
    position = models.PositiveSmallIntegerField()
    revisable = models.BooleanField()

    class Meta:
        ordering = ["position"]
        constraints = [models.UniqueConstraint(fields=["study", "source"], name="arm_source")]

    def __str__(self) -> str:
        return self.source.name


class Case(Material):
    """A recording in a study. Opening the study pins its transcript, instruction and picture."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="cases")
    recording = models.ForeignKey("Recording", models.CASCADE, related_name="cases")
    segments = models.JSONField(default=list)
    machine_transcript = models.BooleanField(default=False)
    practice = models.BooleanField(default=False)  # rated first by all; excluded from results

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "recording"], name="case_recording")]
        # Results and exports read these from the index, without loading the transcripts.
        indexes = [models.Index(fields=["study", "id", "recording", "practice"], name="case_without_text")]


class Reference(models.Model):
    """The reference score and feedback for one explanation and criterion of a practice case."""

    case = models.ForeignKey(Case, models.CASCADE, related_name="references")
    arm = models.ForeignKey(Arm, models.CASCADE)
    criterion = models.ForeignKey(Criterion, models.CASCADE)
    score = models.PositiveSmallIntegerField()
    feedback = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["case", "arm", "criterion"], name="one_reference"),
            models.CheckConstraint(condition=Q(score__range=(SCORES[0], SCORES[-1])), name="reference_range"),
        ]


class AssignmentQuerySet(models.QuerySet["Assignment"]):
    def filter_counted(self) -> AssignmentQuerySet:
        """Exclude moved assignments and practice cases, which progress does not count."""
        return self.filter(moved=False, case__practice=False)

    def annotate_state(self) -> AssignmentQuerySet:
        # Steps are submitted in order, so a case is finished by its last step or a case-ending flag.
        newest = Submission.objects.filter_newest().filter(assignment=OuterRef("pk"))
        return self.alias(
            is_flagged=Exists(newest.exclude(flag="")),
            is_finished=Exists(
                newest.filter(Q(step=OuterRef("case__study__steps")) | Q(flag_scope__in=CASE_ENDING_SCOPES))
            ),
        )

    def filter_unfinished(self) -> AssignmentQuerySet:
        return self.filter_counted().annotate_state().filter(Q(is_finished=False))


class Assignment(models.Model):
    """A case assigned to a rater. The primary key determines the review order."""

    public_id = models.UUIDField(default=uuid.uuid4, unique=True)
    case = models.ForeignKey(Case, models.CASCADE, related_name="assignments")
    rater = models.ForeignKey("User", models.PROTECT, related_name="assignments")
    turn = models.PositiveIntegerField(default=0)  # selects the order of the sources in a blinded study
    # Reassigned. A blinded study keeps the row, so that the participant's held-back steps stay hidden.
    moved = models.BooleanField(default=False)

    objects = AssignmentQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["case", "rater"], name="one_assignment")]

    def get_absolute_url(self) -> str:
        return reverse("review", args=[self.public_id])
