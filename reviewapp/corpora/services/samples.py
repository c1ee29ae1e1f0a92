"""Convert recordings to the `Sample` objects that `modeling` accepts."""

from typing import Any

from django.db.models import QuerySet

from modeling.prompts import TASKS
from modeling.records import Sample
from reviewapp.corpora.services import speech_tasks
from reviewapp.models import Recording, Source, Transcript


def build_sample(recording: Recording, instruction: str, **fields: Any) -> Sample:
    """Return a sample with the task and language of `recording`, which may be unsaved, and with `fields`."""
    task = recording.task.code
    # The paper's tasks have fixed prompts, so editing their instruction does not change a model's input.
    custom_instruction = None if task in TASKS["zh"] else instruction or None
    return Sample(task=task, language=recording.language, instruction=custom_instruction, **fields)


def build_samples(
    recordings: QuerySet[Recording], targets: Source | None = None, *, transcripts: bool = False
) -> dict[Recording, Sample]:
    targets_by_id = targets.get_target_texts(recordings) if targets else {}
    transcripts_by_id = dict(
        Transcript.objects.filter(recording__in=recordings).values_list("recording", "text")
    )
    get_material = speech_tasks.load_material_lookup()
    return {
        recording: build_sample(
            recording,
            instruction=get_material(recording)[0],
            id=f"{recording.corpus.name}/{recording.code}",
            participant=f"{recording.corpus.name}/{recording.visit.participant.code}",
            audio=recording.playback,
            classes=recording.corpus.labels,
            label=recording.visit.label or None,
            target=targets_by_id.get(recording.pk),
            transcript=transcripts_by_id.get(recording.pk) if transcripts else None,
            cache=recording.directory / "features",
        )
        for recording in recordings.select_related("corpus", "task", "visit__participant")
        .defer("peaks", "contour", "pauses")
        .order_by("pk")
    }
