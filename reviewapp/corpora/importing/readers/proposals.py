"""Heuristics for the columns that have no target yet. They are applied only after an admin confirms them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress

from modeling.errors import UserFacingError
from modeling.labels import parse_label
from reviewapp.core.tables.reader import Table, normalize_heading
from reviewapp.corpora.importing.readers.columns import BLANKS
from reviewapp.corpora.importing.readers.mapping import IGNORED

SAMPLE_ROW_COUNT = 500
IDENTIFIER_HEADING = re.compile(
    "姓名|名字|^患者$|^病人$|家属|联系|电话|手机|微信|邮箱|住址|地址|身份|证件|证号|医保|社保|卡号|出生|生日"
    "|(住院|门诊|病历|病案|就诊)号|(?<!file)(?<!site)(?<!task)name|phone|mobile|^tel|email|address|passport"
    "|^(ssn|mrn|dob)$|birth|idcard|idnumber|identity|nationalid"
)
# A mobile or landline number, a Chinese identity number, or an email address.
IDENTIFIER_CELL = re.compile(
    r"(?<!\d)(1[3-9]\d[ -]?\d{4}[ -]?\d{4}|0\d{2,3}-\d{7,8}|\d{17}[\dXx])(?!\d)|\w@\w"
)
DIAGNOSIS_HEADING = re.compile("诊断|診斷|分组|组别|认知状态|diagnos|^dx|^group$|^class$")
DIAGNOSIS_DETAIL_HEADING = re.compile("日期|时间|年龄|医生|医师|医院|date|year|^age|doctor")
AUDIO_CELL = re.compile(r"\.(wav|mp3|m4a|flac|ogg|opus|amr|aac|wma|webm|mp4|3gp|aiff?)$", re.IGNORECASE)
TASK_PATTERNS = {
    "AFT": "动物|animal|(?<![a-z])aft(?![a-z])",
    "CTD": "饼干|cookie|(?<![a-z])ctd(?![a-z])",
    "FPD": "聚会|party|(?<![a-z])fpd(?![a-z])",
    "PR": "个人回忆|自我介绍|personal.?recall|(?<![a-z])pr(?![a-z])",
}
COLUMN_PATTERNS = {
    "participant_id": "^(患者|病例|研究|被试|入组|对象)?(编号|编码|代码|id)$"
    "|^(subject|patient|participant)(id|code|no)?$",
    "visit": "^(随访|访视)(次数|编号|轮次)?$|^(timepoint|wave)$",
    "task": "任务|^task",
    "age": "年龄|^age",
    "sex": "性别",
    "moca": "moca|蒙特利尔",
    "hkbc": "hkbc",
    "mmse": "mmse|简易精神",
}
# An allowlist, so that an unrecognised identifier or a free-text column is never proposed as a variable.
VARIABLE_HEADING = re.compile(
    "教育|学历|文化程度|中心|院区|方言|apoe|cdr|(就诊|访视|评估|录音|检查|随访)日期|educ|^site|^cent(er|re)|visitdate"
)


def list_sample_cells(table: Table, heading: str) -> list[str]:
    """Return the non-blank cells under `heading` in the first `SAMPLE_ROW_COUNT` rows."""
    cells = (row.cells.get(heading, "") for row in table.rows[:SAMPLE_ROW_COUNT])
    return [cell for cell in cells if normalize_heading(cell) not in BLANKS]


def is_identifier_column(heading: str, cells: Sequence[str]) -> bool:
    """Return whether the column seems to contain names, contact details or identity numbers."""
    return bool(IDENTIFIER_HEADING.search(normalize_heading(heading))) or any(
        map(IDENTIFIER_CELL.search, cells)
    )


def is_diagnosis_column(heading: str, cells: Sequence[str]) -> bool:
    """Return whether `heading` suggests a diagnosis, or at least half of `cells` are labels."""
    key = normalize_heading(heading)
    if DIAGNOSIS_HEADING.search(key) and not DIAGNOSIS_DETAIL_HEADING.search(key):
        return True
    label_counts = Counter[str]()
    for cell, count in Counter(cells).items():
        with suppress(UserFacingError):
            label_counts[parse_label(cell)] += count
    # "正常" (normal) alone also describes hearing or a blood test.
    return bool(label_counts.keys() - {"HC"}) and 2 * label_counts.total() >= len(cells)


def is_audio_column(cells: Sequence[str]) -> bool:
    return 2 * sum(bool(AUDIO_CELL.search(cell)) for cell in cells) > len(cells)


def propose_targets(table: Table, targets: Mapping[str, str]) -> dict[str, str]:
    """Propose a target for each heading of `table` that is not in `targets`. "" means ambiguous."""
    samples = {
        heading: list_sample_cells(table, heading) for heading in table.columns if heading not in targets
    }
    audio_headings = [heading for heading, cells in samples.items() if is_audio_column(cells)]
    proposals = {heading: _propose_target(heading, cells) for heading, cells in samples.items()}
    columns = {*targets.values(), *proposals.values()}
    for heading in audio_headings:
        text = unicodedata.normalize("NFKC", heading).casefold()
        tasks = [code for code, pattern in TASK_PATTERNS.items() if re.search(pattern, text)]
        if len(tasks) == 1 and "task" not in columns:
            proposals[heading] = f"audio:{tasks[0]}"
        else:
            proposals[heading] = "audio" if len(audio_headings) == 1 else ""
    counts = Counter([*targets.values(), *proposals.values()])
    counts["diagnosis"] += counts["label"]
    return {
        heading: target if target == IGNORED or counts[target] == 1 else ""
        for heading, target in proposals.items()
    }


def _propose_target(heading: str, cells: Sequence[str]) -> str:
    key = normalize_heading(heading)
    if not cells or is_identifier_column(heading, cells):
        return IGNORED
    if is_diagnosis_column(heading, cells):
        return "diagnosis"
    if VARIABLE_HEADING.search(key):
        return f"variable:{heading}"
    return next((column for column, pattern in COLUMN_PATTERNS.items() if re.search(pattern, key)), IGNORED)
