import hashlib
import io
from collections.abc import Callable
from typing import IO

from django.conf import settings
from django.db import transaction
from django.utils.translation import gettext as _
from PIL import Image, ImageOps

from modeling.errors import InvalidInputError
from modeling.storage import write_file_atomically
from reviewapp.audit.services import record_event
from reviewapp.models import CorpusTask, Recording, SpeechTask, User

MAX_PIXELS = 50_000_000
MAX_DISPLAY_SIZE = (2400, 2400)

# Each row is (code, name, name_en, needs_picture, instruction).
STANDARD_TASKS = (
    ("AFT", "动物流畅性测试", "Animal fluency", False, "请您尽可能多地说出动物的名称，任何动物都可以。"),
    ("CTD", "偷饼干图描述", "Cookie Theft description", True, "请您仔细看这幅图，说一说图中发生的所有事情。"),
    ("FPD", "家庭聚会图描述", "Family Party description", True, "请您看这幅图，说一说图中的人都在做什么。"),
    ("PR", "个人回忆", "Personal recall", False, "请您用三分钟介绍自己的家庭情况、兴趣爱好和身体状况。"),
    (SpeechTask.UNSPECIFIED, "未指定任务", "Unspecified task", False, ""),
)


def create_standard_tasks(**_signal: object) -> None:
    for code, *values in STANDARD_TASKS:
        defaults = dict(zip(("name", "name_en", "needs_picture", "instruction"), values, strict=True))
        SpeechTask.objects.get_or_create(code=code, defaults=defaults)


@transaction.atomic
def save_task(*, task: SpeechTask | CorpusTask, picture: IO[bytes] | None, actor: User | None) -> None:
    """Save `task` and its `picture`. An open study keeps its own copy of the instruction and picture."""
    if picture:
        task.picture = _store_picture(picture)
    task.save()
    record_event(actor, "task.saved", task)


def load_material_lookup() -> Callable[[Recording], tuple[str, str]]:
    """Return a function from a recording to (instruction, picture). A CorpusTask overrides its task."""
    tasks = SpeechTask.objects.in_bulk()
    overrides = {(row.corpus_id, row.task_id): row for row in CorpusTask.objects.all()}

    def get_material(recording: Recording) -> tuple[str, str]:
        task = tasks[recording.task_id]
        override = overrides.get((recording.corpus_id, task.pk), task)
        return override.instruction or task.instruction, override.picture or task.picture

    return get_material


def _store_picture(upload: IO[bytes]) -> str:
    """Re-encode `upload` as WebP, which discards its metadata, and return the stored file name."""
    buffer = io.BytesIO()
    try:
        with Image.open(upload, formats=["PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF"]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            pixels = ImageOps.exif_transpose(image).convert("RGBA")
    except Image.DecompressionBombError:
        raise InvalidInputError(_("The picture is larger than 50 megapixels.")) from None
    except OSError, ValueError, SyntaxError:
        raise InvalidInputError(_("This file is not a picture that can be read. Use PNG or JPEG.")) from None
    pixels.thumbnail(MAX_DISPLAY_SIZE)
    canvas = Image.new("RGB", pixels.size, "white")
    canvas.paste(pixels, mask=pixels)
    canvas.save(buffer, "WEBP", quality=90)
    name = f"{hashlib.sha256(buffer.getvalue()).hexdigest()}.webp"
    write_file_atomically(settings.MEDIA_ROOT / "pictures" / name, buffer.getvalue())
    return name
