"""The collection steps, with their instructions, pictures and clips. They follow the paper's Android app."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.utils.translation import gettext as _

from reviewapp.corpora.services import speech_tasks
from reviewapp.models import Corpus, Recording, SpeechTask

# Maximum recording duration by task, in protocol order. The paper limits only personal recall.
MAX_SECONDS_BY_TASK = {"CTD": 600, "AFT": 600, "PR": 180, "FPD": 600}
BUNDLED_CLIP_DIRECTORY = Path(__file__).parents[1] / "spoken"


@dataclass(frozen=True)
class CollectionStep:
    code: str
    text: str
    task: SpeechTask | None = None
    picture: str = ""
    max_seconds: int = 0

    @property
    def lacks_picture(self) -> bool:
        return bool(self.task and self.task.needs_picture and not self.picture)

    @property
    def uploaded_clip_path(self) -> Path:
        """The path contains a hash of `text`, so editing an instruction invalidates its clip."""
        return settings.MEDIA_ROOT / "spoken" / f"{hashlib.sha256(self.text.encode()).hexdigest()}.flac"

    @property
    def clip(self) -> Path | None:
        if self.uploaded_clip_path.exists():
            return self.uploaded_clip_path
        bundled_texts = json.loads((BUNDLED_CLIP_DIRECTORY / "texts.json").read_text("utf-8"))
        return (
            BUNDLED_CLIP_DIRECTORY / f"{self.code}.mp3" if bundled_texts.get(self.code) == self.text else None
        )


def build_collection_steps(corpus: Corpus) -> dict[str, CollectionStep]:
    """Return the steps by code: the welcome in the active language, then the tasks."""
    welcome = _(
        "Hello. There are four speaking tasks, which take about ten minutes. Please sit somewhere quiet and "
        "do them on your own. For each task, listen to the instruction, press Start, and press Stop when you "
        "have finished. Speak as you usually do. There is no need to be nervous."
    )
    steps = {"welcome": CollectionStep("welcome", welcome)}
    tasks = SpeechTask.objects.in_bulk(MAX_SECONDS_BY_TASK, field_name="code")
    get_material = speech_tasks.load_material_lookup()
    for code, max_seconds in MAX_SECONDS_BY_TASK.items():
        instruction, picture = get_material(Recording(corpus=corpus, task=tasks[code]))
        steps[code] = CollectionStep(code, instruction, tasks[code], picture, max_seconds)
    return steps
