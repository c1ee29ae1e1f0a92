"""Parse the layout of an explanation into headings, list items, table rows and paragraphs, without markup.

The parser is line-based because models write layouts that CommonMark reads as plain text: bold that ends in
full-width punctuation, Chinese list numbers, tables without a delimiter row, JSON and XML tags.
"""

import html
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from modeling.transcripts.chinese import load_converter

LineKind = Literal["heading", "item", "header", "row", "paragraph"]
CHECKED, UNCHECKED = "✓", "✗"

_CHECK_MARKS = str.maketrans(
    dict.fromkeys("✔✅☑☒√🗹", CHECKED) | dict.fromkeys("✘❌❎✕✖×☐□⬜", UNCHECKED) | {"’": "'", "−": "-"}
)
# Applied in order to normalized text.
_MARKUP_REPLACEMENTS = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r"[\0\ud800-\udfff\ufe0f\u200b]", ""),
        (r"[^\S\n]+", " "),
        (r"^ ?(?:```|~~~)[a-z]* ?$|^ ?(?:> ?)+", ""),
        (r"\[[x✓]\]|\([x✓]\)(?= \w)", CHECKED),
        (r"\[ ?\]|\( \)(?= \w)", UNCHECKED),
        (r"!?\[([^\[\]\n]{0,200})\]\([^()\n]{0,500}\)", r"\1"),
        (r"~~[^~\n]{1,200}~~|https?://[!-~]+|\[\^\w{1,9}\]", ""),
        (r"\\(?:text|math)[a-z]{0,4}\{([^{}]{0,80})\}", r"\1"),
        (r"\$*\\boxed\{([^{}]{0,80})\}\$*", r"\nfinal answer: \1\n"),
        (r"</?(?:b|i|u|em|strong|span|font|mark|code|sub|sup)\b[^<>\n]{0,80}>", ""),
        (r"<br ?/?>", "; "),
        (r"(?<=[^\s#*:为是])(?=【[^【】]{1,8}】[^\s,。])", "\n"),
        (r"</[a-z_\d\u4e00-\u9fff]{1,30}>|<(?:p|div|[ou]l|li|h\d|hr|details|summary)>", "\n"),
        (r"<([a-z_\u4e00-\u9fff]{2,30})>", r"\n\1: "),
        # A JSON member becomes a line of its own, without quotation marks.
        (r"""(?:[{,]|^) ?(["'])([^"'\n]{1,40})\1 ?: ?(?:(["'])((?:\\.|(?!\3)[^\\\n])*+)\3)?""", r"\n\2: \4"),
        (r"\\n", " "),
        (r"\\(?=[^\w\s])|[{}`]", ""),
        (r"(?<=[a-z])_(?=[a-z])", " "),
        (r"\bcan't|\bcan not\b", "cannot"),
        (r"\bwon't", "will not"),
        (r"n't", " not"),
        (r"\be\.g\.,?", ""),
        (r"\bi\.e\.,?", "that is"),
        (r"\bvs\.", "vs"),
    )
]
_LIST_MARKER = re.compile(r"[-*+] |[•·●▪◦]|-(?=[\u4e00-\u9fff*])")
_ORDINAL = re.compile(
    r"^(?:\d{1,2}(?:\.\d{1,2})+ |\(?(?:\d{1,2}|[一二三四五六七八九十]|[a-e]|[iv]{1,3})[.)、](?!\d) ?)"
)
_TITLE = re.compile(
    r"#.*|(?:\d{1,2}\. )?\*\*[^*]{1,60}\*\*:?|【[^【】]{1,30}】:?|[一二三四五六七八九十]、[^,。:]{1,20}"
)
_RULE = re.compile(r"[-=*_:|+ ]{3,}")
_CHINESE_SPACE = re.compile(r"(?<=[\u4e00-\u9fff]) | (?=[\u4e00-\u9fff])")


@dataclass(frozen=True)
class Line:
    """A non-empty line. `text` is empty for a table's header and rows, which have `cells`."""

    kind: LineKind
    text: str = ""
    cells: tuple[str, ...] = ()
    header_cells: tuple[str, ...] = ()


def normalize_text(text: str) -> str:
    """Return `text` in Simplified script, half-width and lower case, with one spelling per check mark."""
    text = unicodedata.normalize("NFKC", html.unescape(text)).casefold().translate(_CHECK_MARKS)
    return load_converter()(re.sub(r"[\0\ud800-\udfff]", "", text))


def parse_lines(text: str) -> Iterator[Line]:
    """Yield the normalized lines of `text`."""
    text = normalize_text(text)
    for pattern, replacement in _MARKUP_REPLACEMENTS:
        text = pattern.sub(replacement, text)
    raw_lines = [line.strip() for line in text.splitlines()]
    header_cells: tuple[str, ...] = ()
    for raw_line, next_line in zip(raw_lines, [*raw_lines[1:], ""], strict=False):
        if _RULE.fullmatch(raw_line):
            continue
        is_header = "|" in raw_line and "|" in next_line and bool(_RULE.fullmatch(next_line))
        if is_header or raw_line.startswith("|") or (header_cells and "|" in raw_line):
            cells = tuple(map(_strip_markup, raw_line.removeprefix("|").removesuffix("|").split("|")))
            header_cells = cells if is_header else header_cells
            yield Line("header" if is_header else "row", cells=cells, header_cells=header_cells)
            continue
        header_cells = ()
        marker = _LIST_MARKER.match(raw_line)
        content = _strip_markup(raw_line[marker.end() if marker else 0 :])
        kind: LineKind = "item" if marker or _ORDINAL.match(content) else "paragraph"
        if content := _ORDINAL.sub("", content):
            yield Line("heading" if _TITLE.fullmatch(raw_line) else kind, content)


def _strip_markup(text: str) -> str:
    text = re.sub(r"[*_#\u2600-\u2712\u2718-\u27bf\U0001f300-\U0001faff]", "", text).strip()
    text = re.sub(r"^[【\[]([^【】\[\]:]{1,20})[】\]] ?:?(?=.)", r"\1:", text)
    return _CHINESE_SPACE.sub("", re.sub(r"[【】\[\]]", "", text)).strip()
