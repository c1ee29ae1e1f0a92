"""Rewrite the findings in lists, tables and "label: value" fields as the equivalent prose.

"| 找词困难 | 无 |", "找词困难（-）" and an item under "未发现以下异常：" all become "无找词困难", so that the
keyword extractor needs only one set of negation rules.
"""

import re
from collections.abc import Iterator

from modeling.text.layout import UNCHECKED, Line, parse_lines
from modeling.text.lexicon import CHINESE_CHARACTER, load_lexicon
from modeling.text.negation import is_negated

_PATTERN_BY_STATUS = {
    "normal": r"(?:基本|大致)?正常(?:范围内?)?|(?:未见|未发现|无|没有)(?:明显)?(?:异常|问题)"
    r"|(?:within )?normal(?: limits| range)?|wnl"
    r"|unremarkable|no (?:abnormalit\w+|issues?|problems?|concerns?)",
    "abnormal": r"异常|不正常|abnormal",
    "absent": r"(?:均|基本|几乎|暂|并)?(?:无|没有|否|不存在|不明显|阴性|缺如|未(?:见|出现|发现|观察到|检出"
    r"|检测到|闻及))"
    r"(?:明显|显著|明确|任何|此类|相关|该|的){0,3}(?:表现|迹象|证据|困难|错误|障碍|现象|情况)?"
    r"|(?:there (?:is|are|was|were) )?(?:no(?:ne|t)?|never)(?: (?:\w+ly|was|were|present|observed|noted"
    r"|detected|seen|found|evident"
    r"|apparent|heard"
    r"|identified|evidence|signs?|instances?|examples?|significant|clear|obvious|notable"
    r"|at all)){0,4}|absent|negative|false|nil|n|0(?: ?[次处个]| times)?|✗|[-–—]",
    "present": r"(?:明显|确实)?(?:有|是|存在|可见|出现|阳性)|明显|yes|y|present|observed|noted|detected"
    r"|evident|positive|true|✓|\+{1,3}",
}
_STATUS_WORDS = "|".join(_PATTERN_BY_STATUS.values())
_STATUS = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _PATTERN_BY_STATUS.items()))
_LEADING_STATUS = re.compile(
    rf"(?:[✓✗] ?(?=\w))?\(?({_STATUS_WORDS})\)?(?: ?[✓✗])?(?= ?(?:$|[,;。.、(—]|- ))"
)
# A symbol needs no punctuation before the next field: "停顿(-)重复(+)", "停顿✗重复✓".
_SYMBOL_STATUS = re.compile(r"\(?((?<=\()[-+](?=\))|[✓✗])\)?")
# The text between a label and its status. A check mark needs none.
_FIELD_SEPARATOR = re.compile(r" ?(?:[:?=→|]|—+| [-–](?= \w)) ?| ?(?=[(✓✗])")
_LABEL_BOUNDARY = re.compile(r"[,;。:]|\. ")
_MARKED_ITEM = re.compile(r"(?:^|(?<=[,;、 :]))([✓✗]) ?([^✓✗,;。:]{1,60}+)(?!:)")
_QUESTION_WORDS = re.compile(r"是否(?:存在|出现|有)?|有无|有没有|\bpresence of ")
_GENERIC_WORDS = (
    r"(?:[ 的]|以下|下列|如下|明显|任何|异常|表现|特征|问题|症状|迹象|现象|情况|项目?|发现|体征|指标|受试者"
    r"|患者|录音中|中"
    r"|\b(?:the|following|these|any|of|for|evidence|signs?|findings?|features?|symptoms?|abnormalities"
    r"|markers?|was|were|is|are"
    r"|there|speaker|participant|did|does|shows?|showed|exhibit|observed|found|present|noted|detected"
    r"|pertinent|clear)\b)*+"
)
# A label or heading that negates the findings after it.
_NEGATING_LABEL = re.compile(
    rf"{_GENERIC_WORDS}[均并]?(?:未(?:见|出现|发现|观察到|检出|表现出)|没有(?:出现|发现|观察到)?|无|不存在"
    rf"|阴性|已?排除"
    rf"|\b(?:no|not|none|absent|absence|negatives?|without|ruled out)\b){_GENERIC_WORDS}"
)
_NEUTRAL_LABEL = re.compile(
    rf"{_GENERIC_WORDS}(?:存在|有|出现|可见|观察到|阳性|\bpositives?\b)?{_GENERIC_WORDS}"
)
MAX_LABEL_LENGTH = 60


def rewrite_findings(text: str) -> Iterator[str]:
    """Yield the lines of `text` as normalized prose."""
    is_negated_list, list_started = False, False
    for line in _join_status_lines(list(parse_lines(text))):
        label = re.split(r"[,。]|\. ", line.text.removesuffix(":"))[-1]
        if line.kind == "heading" or line.text.endswith(":"):
            is_negated_list, list_started = bool(_NEGATING_LABEL.fullmatch(label)), False
            if is_negated_list or _NEUTRAL_LABEL.fullmatch(label):
                yield line.text.removesuffix(":").removesuffix(label)
                continue
        elif line.kind != "item" and list_started:
            is_negated_list = False
        else:
            list_started = True
        for content in _flatten_row(line) if line.cells else [line.text]:
            prose = _rewrite_fields(content)
            if is_negated_list and prose == content:
                prose = _negate_phrase(prose)
            yield from map(_rewrite_labelled_list, re.split(r"[;。]|\. ", prose))


def _join_status_lines(lines: list[Line]) -> list[Line]:
    """Join each label with a following line that starts with its status."""
    joined: list[Line] = []
    for line in lines:
        label = joined[-1].text.removesuffix(":") if joined else ""
        is_label = 0 < len(label) <= MAX_LABEL_LENGTH and not re.search(r"[:。.]", label)
        if (
            is_label
            and line.kind != "heading"
            and not line.text.endswith(":")
            and _starts_with_status(line.text)
        ):
            joined[-1] = Line("item", f"{label}:{line.text}")
        else:
            joined.append(line)
    return joined


def _starts_with_status(text: str) -> bool:
    return bool(_LEADING_STATUS.match(text))


def _flatten_row(line: Line) -> list[str]:
    """Return a table row as "label:value" fields. Column titles such as "结果" are not findings."""
    cells, headers = line.cells, line.header_cells
    statuses = [_LEADING_STATUS.match(cell) for cell in cells]
    if line.kind == "header" and (statuses[0] or sum(map(bool, statuses)) != 1 or _is_column_title(cells[0])):
        return []
    pairs = list(zip(headers, cells, strict=False))
    findings_are_columns = (statuses[0] and cells[0] != "0") or 2 * sum(map(_has_term, headers)) > len(
        headers
    )
    if line.kind == "row" and pairs and (findings_are_columns or _STATUS.fullmatch(headers[0])):
        return [
            f"{header}:{cell}" for header, cell in pairs if _has_term(header) or (cell and not cell.isdigit())
        ]
    values = []
    for index, cell in enumerate(cells):
        header = headers[index] if line.kind == "row" and index < len(headers) else ""
        if _STATUS.fullmatch(header) and sum(bool(_STATUS.fullmatch(title)) for title in headers) > 1:
            cell = header if cell == "✓" else ""  # one column per status
        elif (status := _STATUS.fullmatch(cell)) and re.search(r"正常|\bnormal", header):
            cell = {"present": "normal", "absent": "abnormal"}.get(str(status.lastgroup), cell)
        if cell and not (index == 0 and cell.isdigit()):
            values.append(cell)
    # The label is the cell before the first status, or else the first cell.
    value_index = next((index for index, cell in enumerate(values) if index and _starts_with_status(cell)), 1)
    field = ":".join(values[value_index - 1 : value_index + 1])
    return [*values[: value_index - 1], field, *values[value_index + 1 :]]


def _rewrite_fields(line: str) -> str:
    """Replace each label that has a status with a phrase that states the status."""
    if line.startswith(("✓", UNCHECKED)) or re.search(r": ?[✓✗] ?\w[^✓✗]{0,60}[✓✗]", line):
        line = _MARKED_ITEM.sub(
            lambda item: (
                (_negate_phrase(item[2]) if item[1] == UNCHECKED else _apply_status(item[2], "present")) + ";"
            ),
            line,
        )
    parts, position = [], 0
    for separator in _FIELD_SEPARATOR.finditer(line):
        if separator.start() <= position:
            continue
        status = _LEADING_STATUS.match(line, separator.end()) or _SYMBOL_STATUS.match(line, separator.end())
        label = _LABEL_BOUNDARY.split(
            line[max(position, separator.start() - MAX_LABEL_LENGTH) : separator.start()]
        )[-1]
        if status and label.strip() and (status_name := _STATUS.fullmatch(status[1])):
            phrase = _apply_status(label.strip(" 、"), str(status_name.lastgroup))
            parts += [line[position : separator.start() - len(label)], f";{phrase};"]
            position = status.end()
    return "".join(parts) + line[position:] if parts else line


def _apply_status(label: str, status: str) -> str:
    label = _QUESTION_WORDS.sub("", label).strip()
    is_chinese = bool(CHINESE_CHARACTER.search(label))
    lexicon = load_lexicon("zh" if is_chinese else "en")
    if _NEUTRAL_LABEL.fullmatch(label):
        return ""
    names_deficit = lexicon.names_deficit(label)
    if status == "absent" or (status == "normal" and names_deficit):
        return _negate_phrase(label)
    if names_deficit or (status == "present" and not lexicon.names_ability(label)):
        return label
    status_words = ("异常", " abnormal") if status == "abnormal" else ("正常", " normal")
    return label + status_words[not is_chinese]


def _negate_phrase(phrase: str) -> str:
    """Prefix `phrase` with a negation, unless it already has one."""
    head = re.split(r"[,:(]", phrase)[0].rstrip()
    if not head or is_negated(head, len(head) - 1, len(head), include_inability=False):
        return phrase
    return f"无{phrase}" if CHINESE_CHARACTER.search(head) else f"no {phrase}"


def _rewrite_labelled_list(sentence: str) -> str:
    """Distribute a negating label over its values: "absent: pauses, fillers"."""
    label, colon, values = sentence.partition(":")
    if colon and _NEGATING_LABEL.fullmatch(label):
        return ",".join(_negate_phrase(value.strip()) for value in values.split(","))
    return values if colon and _NEUTRAL_LABEL.fullmatch(label) else sentence


def _is_column_title(cell: str) -> bool:
    return bool(_NEUTRAL_LABEL.fullmatch(cell)) or cell in ("item", "序号", "维度")


def _has_term(text: str) -> bool:
    return any(load_lexicon("zh" if CHINESE_CHARACTER.search(text) else "en").find_terms(text))
