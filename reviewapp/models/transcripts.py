from dataclasses import asdict

from django.db import models
from django.utils.translation import gettext_lazy as _

from modeling import transcripts


class Transcript(models.Model):
    class Origin(models.TextChoices):
        IMPORTED = "imported", _("Imported")
        MACHINE = "machine", _("Machine transcript, which may hold errors")
        CORRECTED = "corrected", _("Corrected by hand")

    recording = models.OneToOneField("Recording", models.CASCADE, related_name="transcript")
    text = models.TextField(blank=True)  # Blank if the recogniser detected no speech.
    segments = models.JSONField(help_text="The fields of modeling.transcripts.Segment, for each phrase.")
    origin = models.CharField(max_length=10, choices=Origin)
    model = models.CharField(max_length=200, blank=True)

    @staticmethod
    def build_fields(transcript: transcripts.Transcript, origin: str, model: str = "") -> dict:
        segments = [asdict(segment) for segment in transcript.segments]
        return {"text": transcript.text, "segments": segments, "origin": origin, "model": model[:200]}

    @property
    def is_machine_generated(self) -> bool:
        return self.origin == self.Origin.MACHINE
