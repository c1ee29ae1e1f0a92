from django.db import models


class Permission(models.Model):
    """An admin's permission to send `corpus` to the external `host`."""

    corpus = models.ForeignKey("Corpus", models.CASCADE, related_name="permissions")
    host = models.CharField(max_length=255)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["corpus", "host"], name="one_permission")]


class PromptOverride(models.Model):
    name = models.CharField(max_length=50, unique=True)
    text = models.TextField()


class Reply(models.Model):
    """A cached service response. `question` is its cache key. It is deleted with its recording."""

    recording = models.ForeignKey("Recording", models.CASCADE, related_name="replies")
    question = models.CharField(max_length=64, help_text="A hash of all that decides the answer.")
    text = models.TextField()
    model = models.CharField(max_length=200, help_text="The model that answered.")
    prompt_version = models.CharField(max_length=20)
    prompt_tokens = models.PositiveIntegerField(null=True)
    completion_tokens = models.PositiveIntegerField(null=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["question", "recording"], name="one_reply")]
