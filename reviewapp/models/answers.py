from functools import reduce
from operator import or_

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils.translation import gettext_lazy as _

SCORES = range(1, 6)
# A `played` mask has one "0" or "1" for each of this many equal slices of the recording.
PLAYBACK_SLICE_COUNT = 100


class FlagScope(models.TextChoices):
    """What a flag excludes from the results."""

    RECORDING = "recording", _("The recording")  # every explanation of the case, for this rater
    EXPLANATION = "explanation", _("One explanation")
    # Flags that were stored without a scope: they exclude their own step and the later steps.
    REMAINING = "remaining", _("This explanation and the later ones")


# The steps after a flag with one of these scopes are skipped.
CASE_ENDING_SCOPES = (FlagScope.RECORDING, FlagScope.REMAINING)


def merge_playback_masks(*masks: str) -> str:
    """Return the bitwise OR of `masks`, or "" if no slice was played."""
    merged = reduce(or_, (int(mask, 2) for mask in masks if mask), 0)
    return f"{merged:0{PLAYBACK_SLICE_COUNT}b}" if merged else ""


class DraftQuerySet(models.QuerySet["Draft"]):
    def filter_unsubmitted_changes(self) -> DraftQuerySet:
        """Keep the drafts that amend a submitted step and have not been submitted themselves."""
        amended = Submission.objects.filter_reached().filter(
            assignment=OuterRef("assignment"), step=OuterRef("step")
        )
        return self.filter(Exists(amended), submitted=False)


class Draft(models.Model):
    """The last saved state of a step's form. `version` identifies the tab and its edit sequence number."""

    assignment = models.ForeignKey("Assignment", models.CASCADE, related_name="drafts")
    step = models.PositiveSmallIntegerField(default=1)
    tab = models.CharField(max_length=32)
    sequence = models.PositiveIntegerField()
    fields = models.JSONField()
    seconds = models.FloatField()
    played = models.CharField(max_length=PLAYBACK_SLICE_COUNT, blank=True)
    submitted = models.BooleanField()

    objects = DraftQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["assignment", "step"], name="one_draft")]

    @property
    def version(self) -> str:
        return f"{self.tab}:{self.sequence}"


class SubmissionQuerySet(models.QuerySet["Submission"]):
    def filter_newest(self) -> SubmissionQuerySet:
        """Exclude the submissions that an amendment has replaced."""
        same_step = Submission.objects.filter(assignment=OuterRef("assignment"), step=OuterRef("step"))
        return self.filter(~Exists(same_step.filter(pk__gt=OuterRef("pk"))))

    def filter_reached(self) -> SubmissionQuerySet:
        """Keep the newest submissions, except those of steps that an earlier step's flag skips."""
        flags = Submission.objects.filter_newest().filter(flag_scope__in=CASE_ENDING_SCOPES)
        earlier_flags = flags.filter(assignment=OuterRef("assignment"), step__lt=OuterRef("step"))
        return self.filter_newest().filter(Q(step=1) | ~Exists(earlier_flags))

    def filter_counted(self) -> SubmissionQuerySet:
        """Keep the submissions whose ratings, marks and revisions count in the results."""
        recording_flags = Submission.objects.filter_newest().filter(
            assignment=OuterRef("assignment"), flag_scope=FlagScope.RECORDING
        )
        return self.filter_reached().filter(~Exists(recording_flags), assignment__case__practice=False)


class Submission(models.Model):
    """Append-only. An amendment is a new row."""

    assignment = models.ForeignKey("Assignment", models.CASCADE, related_name="submissions")
    step = models.PositiveSmallIntegerField(default=1)
    token = models.CharField(max_length=50)  # `Draft.version`, which makes a repeated request idempotent
    flag = models.TextField(blank=True)  # the rater's reason; blank if nothing is flagged
    flag_scope = models.CharField(max_length=11, choices=FlagScope, blank=True)
    # Set if the scope is EXPLANATION. The step's other arms have ratings; under other scopes none has.
    flagged_arm = models.ForeignKey("Arm", models.CASCADE, null=True, related_name="+")
    seconds = models.FloatField()
    played = models.CharField(max_length=PLAYBACK_SLICE_COUNT, blank=True)
    demo = models.BooleanField(default=False)
    submitted_at = models.DateTimeField(auto_now_add=True)

    objects = SubmissionQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["assignment", "step", "token"], name="submission_token"),
            models.CheckConstraint(
                condition=Q(flag="", flag_scope="", flagged_arm=None)
                | ~Q(flag="") & Q(flag_scope__in=["recording", "remaining"], flagged_arm=None)
                | ~Q(flag="") & Q(flag_scope="explanation", flagged_arm__isnull=False),
                name="flag_has_scope",
            ),
        ]


class Rating(models.Model):
    submission = models.ForeignKey(Submission, models.CASCADE, related_name="ratings")
    arm = models.ForeignKey("Arm", models.CASCADE)
    criterion = models.ForeignKey("Criterion", models.CASCADE)
    score = models.PositiveSmallIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["submission", "arm", "criterion"], name="one_rating"),
            models.CheckConstraint(condition=Q(score__range=(SCORES[0], SCORES[-1])), name="score_range"),
        ]


class Mark(models.Model):
    """A passage that the rater marked as unsupported: 0-based character offsets, `end` exclusive."""

    submission = models.ForeignKey(Submission, models.CASCADE, related_name="marks")
    arm = models.ForeignKey("Arm", models.CASCADE)
    start = models.PositiveIntegerField()
    end = models.PositiveIntegerField()


class RevisionQuerySet(models.QuerySet["Revision"]):
    def filter_current(self, study_id: int) -> RevisionQuerySet:
        return self.filter(arm__study=study_id, submission__in=Submission.objects.filter_counted())

    def filter_without_keywords(self) -> RevisionQuerySet:
        return self.filter(Q(score=None) | Q(score__extractor=""))


class Revision(models.Model):
    """A corrected explanation. An unchanged text has no row."""

    submission = models.ForeignKey(Submission, models.CASCADE, related_name="revisions")
    arm = models.ForeignKey("Arm", models.CASCADE)
    explanation = models.ForeignKey("Explanation", models.CASCADE)
    text = models.TextField()

    objects = RevisionQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["submission", "arm"], name="one_revision")]


class TextScore(models.Model):
    """The similarity of an explanation to its revision, which is the reference text."""

    revision = models.OneToOneField(Revision, models.CASCADE, related_name="score")
    extractor = models.CharField(max_length=200, blank=True)  # blank until the keywords are extracted
    original_keywords = models.JSONField(default=list)
    revision_keywords = models.JSONField(default=list)
    hit_rate = models.FloatField(null=True)  # undefined where the revision has no keywords
    f1 = models.FloatField(null=True)  # null until the BERTScore model has run
    f1_truncated = models.FloatField(null=True)
