"""The columns of a manifest: their standard headings and the parsers of their cells."""

import posixpath
import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

from django.utils.translation import gettext as _

from modeling import transcripts
from modeling.errors import InvalidInputError
from modeling.labels import parse_label
from reviewapp.core.tables.reader import normalize_heading
from reviewapp.corpora.services.speech_tasks import STANDARD_TASKS
from reviewapp.models.common import MAX_NAME, MAX_TEXT
from reviewapp.models.variables import MAX_VALUE_LENGTH


def _index_aliases(**aliases: str) -> dict[str, str]:
    """Map each key of `aliases` and each of its space-separated aliases, normalized, to that key."""
    return {normalize_heading(alias): key for key, text in aliases.items() for alias in (key, *text.split())}


HEADINGS = _index_aliases(
    participant_id="受试者编号 participant 受试者",
    audio="录音文件",
    visit="访视",
    task="任务",
    recording_id="录音编号",
    language="语言",
    label="标签",
    diagnosis="",
    moca="MoCA评分 MoCA得分 MoCA总分 moca_score",
    hkbc="HKBC评分 HKBC得分 HKBC总分 hkbc_score",
    mmse="MMSE评分 MMSE得分 MMSE总分 mmse_score",
    age="年龄 年龄(岁)",
    sex="性别 gender",
    split="划分",
    transcript="转写文本",
    transcript_file="转写文件",
    transcript_model="转写模型",
)
SOURCE_HEADINGS = _index_aliases(explanation="解释", prediction="预测")
PREFIXES = HEADINGS | SOURCE_HEADINGS | _index_aliases(variable="变量")
# In a table with a row per participant, each of these is repeated per task, as in "audio:AFT".
RECORDING_COLUMNS = ("audio", "recording_id", "transcript", "transcript_file", "transcript_model")
SPLITS = _index_aliases(
    train="training 训练 训练集",
    dev="development val valid validation 开发集 验证 验证集",
    test="testing 测试 测试集",
)
SEXES = _index_aliases(F="female woman 女 女性", M="male man 男 男性")
LANGUAGES = _index_aliases(
    zh="zh-cn zh-hans cn zho chinese mandarin 中文 汉语 普通话", en="en-us en-gb eng english 英文 英语"
)
TASKS = {
    normalize_heading(name): code for code, *names, _picture, _instruction in STANDARD_TASKS for name in names
}
# Markers of a missing value. They apply only to the columns in `CODED`.
BLANKS = {
    *("", "na", "nan", "null", "none", "unknown"),
    *("无", "未测", "未查", "未做", "未评", "拒测", "未知", "不详", "缺失"),
}


def resolve_column(heading: str) -> str | None:
    """Return the column that a standard `heading` names, such as "age" or "audio:AFT", or else None."""
    prefix, *rest = re.split("[:：]", heading, maxsplit=1)
    kind, name = PREFIXES.get(normalize_heading(prefix)), "".join(rest).strip()
    if name and kind in RECORDING_COLUMNS:
        return f"{kind}:{_normalize_task(name)}"
    if name and kind in ("explanation", "prediction", "variable"):
        return f"{kind}:{name}"
    return HEADINGS.get(normalize_heading(heading))


def is_blank_marker(column: str, cell: str) -> bool:
    """Return whether `cell` marks a missing value. As a label, "?" and "(-)" are findings instead."""
    is_finding = column in ("label", "diagnosis") and re.search("[?？+＋(（]", cell)
    return normalize_heading(cell) in BLANKS and not is_finding


def _normalize_task(text: str) -> str:
    return TASKS.get(normalize_heading(text)) or unicodedata.normalize("NFKC", text).upper()


def check_length(cell: str, max_length: int = MAX_TEXT) -> str:
    if len(cell) > max_length:
        raise InvalidInputError(_("This is longer than %(limit)d characters.") % {"limit": max_length})
    return cell


def parse_line(cell: str, max_length: int = MAX_NAME) -> str:
    return check_length(" ".join(unicodedata.normalize("NFC", cell).split()), max_length)


def _parse_path(cell: str) -> str:
    return check_length(posixpath.normpath(unicodedata.normalize("NFC", cell).replace("\\", "/")), 255)


def parse_transcript(cell: str) -> transcripts.Transcript:
    if "\n" not in cell and cell.lower().endswith(transcripts.SUFFIXES):
        raise InvalidInputError(
            _("This looks like a file's name. Put it in the column transcript_file (转写文件).")
        )
    return transcripts.parse_text(cell)


def _parse_number(cell: str, maximum: int) -> float:
    match = re.fullmatch(
        r"([0-9]{1,3}(?:[.,][0-9]+)?(?:[eE][+-]?[0-9]{1,2})?) ?[分岁]?", unicodedata.normalize("NFKC", cell)
    )
    if not match or (number := float(match[1].replace(",", "."))) > maximum:
        raise InvalidInputError(
            _("“%(text)s” is not a number from 0 to %(highest)d.") % {"text": cell[:50], "highest": maximum}
        )
    return number


def _parse_choice(cell: str, aliases: dict[str, str]) -> str:
    if normalize_heading(cell) not in aliases:
        choices = ", ".join(dict.fromkeys(aliases.values()))
        raise InvalidInputError(
            _("“%(text)s” is not one of: %(choices)s.") % {"text": cell[:50], "choices": choices}
        )
    return aliases[normalize_heading(cell)]


def parse_task(cell: str) -> str:
    return parse_line(_normalize_task(cell), 30)


FREE: dict[str, Callable[[str], Any]] = {
    "participant_id": parse_line,
    "visit": parse_line,
    "recording_id": partial(parse_line, max_length=255),
    "audio": _parse_path,
    "transcript": check_length,
    "transcript_file": _parse_path,
    "transcript_model": partial(parse_line, max_length=200),
    "explanation": check_length,
    "variable": partial(check_length, max_length=MAX_VALUE_LENGTH),
}
CODED: dict[str, Callable[[str], Any]] = {
    "task": parse_task,
    "label": parse_label,
    "diagnosis": parse_label,
    "prediction": parse_label,
    "language": partial(_parse_choice, aliases=LANGUAGES),
    "split": partial(_parse_choice, aliases=SPLITS),
    "sex": partial(_parse_choice, aliases=SEXES),
    "age": partial(_parse_number, maximum=120),
    **dict.fromkeys(("moca", "hkbc", "mmse"), partial(_parse_number, maximum=30)),
}
