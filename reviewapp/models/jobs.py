from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from reviewapp.models.corpora import Participant, Recording


class JobQuerySet(models.QuerySet["Job"]):
    def filter_referencing(self, participant: Participant) -> JobQuerySet:
        """Return the jobs with a foreign key to data that includes `participant`."""
        recordings = Recording.objects.filter(visit__participant=participant)
        return self.filter_exclusive_to(participant) | self.filter(
            Q(corpus=participant.corpus)
            | Q(target_corpus=participant.corpus)
            | Q(study__in=recordings.values("cases__study"))
            | Q(run__in=recordings.values("uses__run"))
        )

    def filter_exclusive_to(self, participant: Participant) -> JobQuerySet:
        """Return the jobs that process only the data of `participant`."""
        return self.filter(
            Q(recording__visit__participant=participant) | Q(screening__visit__participant=participant)
        )

    def filter_unreferenced(self) -> JobQuerySet:
        """Return the jobs with no foreign key to any participant data."""
        return self.filter(
            corpus=None, target_corpus=None, study=None, recording=None, run=None, screening=None
        )


class Job(models.Model):
    """The authoritative state of a background job. A Celery message contains only its primary key."""

    class Kind(models.TextChoices):
        # Each is registered with `register_job_kind`.
        CHECK = "check_corpus", _("Check an upload")
        IMPORT = "import_corpus", _("Import a corpus")
        SCORE = "score", _("Score revisions")
        CHECK_SERVICE = "check_service", _("Test a service")
        TRANSCRIBE = "transcribe", _("Transcribe")
        TEACH = "teach", _("Teacher explanations")
        TRY_TEACHER = "try_teacher", _("Try the teacher")
        TRAIN = "train", _("Train a model")
        GENERATE = "generate", _("Generate explanations")
        SCREEN = "screen", _("Screening")
        REDECODE = "redecode_audio", _("Check audio channels")

    class State(models.TextChoices):
        QUEUED = "queued", _("Waiting")
        RUNNING = "running", _("Running")
        DONE = "done", _("Done")
        FAILED = "failed", _("Failed")
        CANCELLED = "cancelled", _("Cancelled")

    # Each queue has its own worker, so that training delays neither scoring nor a patient's screening.
    QUEUES = ("quick", "long", "screen")
    ACTIVE = (State.QUEUED, State.RUNNING)
    STOPPED = (State.FAILED, State.CANCELLED)

    kind = models.CharField(max_length=20, choices=Kind)
    subject = models.CharField(max_length=200)
    arguments = models.JSONField()  # A serialized `JobArguments`: read it with `load_arguments`.
    language = models.CharField(max_length=10)  # The language of `log` and `error`.
    created_by = models.ForeignKey("User", models.PROTECT, null=True)
    created_at = models.DateTimeField(auto_now_add=True)

    # The participant data that the job reads. `create_job` sets these from the arguments.
    corpus = models.ForeignKey("Corpus", models.SET_NULL, null=True, related_name="+")
    study = models.ForeignKey("Study", models.SET_NULL, null=True, related_name="+")
    recording = models.ForeignKey("Recording", models.SET_NULL, null=True, related_name="+")
    # The corpus that the job adds participants to. It may not exist yet, so the key is its name.
    target_corpus = models.ForeignKey(
        "Corpus", models.DO_NOTHING, to_field="name", db_constraint=False, null=True, related_name="+"
    )

    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    attempt = models.PositiveIntegerField(default=0)
    heartbeat = models.DateTimeField(default=timezone.now)
    stage = models.CharField(max_length=200, blank=True)
    done = models.PositiveIntegerField(default=0)
    total = models.PositiveIntegerField(default=0)
    seconds_left = models.FloatField(null=True)
    log = models.TextField(blank=True)
    error = models.TextField(blank=True)
    result = models.JSONField(null=True)
    finished_at = models.DateTimeField(null=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]

    def get_absolute_url(self) -> str:
        return reverse("job", args=[self.pk])

    @property
    def is_active(self) -> bool:
        return self.state in self.ACTIVE

    @property
    def is_stopped(self) -> bool:
        return self.state in self.STOPPED
