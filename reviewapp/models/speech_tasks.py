from django.db import models
from django.utils.translation import gettext_lazy as _

from reviewapp.models.common import MAX_NAME, select_localized_text


class Material(models.Model):
    """The instruction and picture that a participant receives."""

    instruction = models.TextField(_("Instruction"), max_length=2000, blank=True)
    # The file name is the content hash and the file is immutable, so a case can reference it.
    picture = models.CharField(max_length=80, blank=True)

    class Meta:
        abstract = True


class SpeechTask(Material):
    UNSPECIFIED = "UNSPECIFIED"

    code = models.CharField(_("Code"), max_length=30, unique=True)
    name = models.CharField(_("Name"), max_length=MAX_NAME)
    name_en = models.CharField(_("Name in English"), max_length=MAX_NAME, blank=True)
    needs_picture = models.BooleanField(_("Participants describe a picture"), default=False)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return select_localized_text(self.name, self.name_en)


class CorpusTask(Material):
    """Overrides a task's instruction or picture for one corpus. A blank field inherits from `task`."""

    corpus = models.ForeignKey("Corpus", models.CASCADE, related_name="own_tasks")
    task = models.ForeignKey(SpeechTask, models.CASCADE)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["corpus", "task"], name="corpus_task")]
