"""Render an explanation as HTML, with its quotes and the tracked changes of a revision."""

import re
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby, pairwise
from operator import attrgetter, itemgetter

from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from modeling.text import compute_diff
from modeling.text.quotes import Quote
from reviewapp.explanations.markdown import Document, parse_markdown

# Two edits are merged if the gap between them is at most this long, and no longer than either edit.
MAX_MERGED_GAP = 3
BLOCK_BOUNDARY = re.compile(r"[\n|]")
INLINE_START_TAGS = {"<em>", "<strong>", "<code>"}
INLINE_END_TAGS = {"</em>", "</strong>", "</code>"}
BOLD_TAGS = {"strong", "h3", "h4", "th"}
# What stands for a tag when an explanation is flattened to one paragraph.
FLATTENED_TAGS = {"<li>": " • ", "<tr>": " [", "</tr>": "] "} | dict.fromkeys(
    ("<p>", "<br>", "<hr>", "<h3>", "<h4>", "<pre>", "</pre>"), " "
)


@dataclass(frozen=True, slots=True)
class Replacement:
    """The revision has `inserted` in place of `original[start:end]`."""

    start: int
    end: int
    inserted: str

    @property
    def size(self) -> int:
        return max(self.end - self.start, len(self.inserted))


def render_explanation(text: str, quotes: Sequence[Quote] = (), revision: str | None = None) -> SafeString:
    """Render the Markdown in `text`, with the changes that `revision` makes as `<del>` and `<ins>`.

    Each piece of `text` is an element whose `data-offset` is its start in `text`, in code points.
    """
    document = parse_markdown(text)
    replacements = [] if revision is None else find_replacements(text, revision)
    deletions = [replacement for replacement in replacements if replacement.start < replacement.end]
    ranges = [node for node in document.nodes if isinstance(node, range)]
    insertions = deque(_render_insertions(document, ranges, replacements))
    spans: list[Quote | Replacement] = [*quotes, *replacements]
    boundaries = sorted({offset for span in spans for offset in (span.start, span.end)})
    next_starts = iter([text_range.start for text_range in ranges[1:]])
    next_start, block_limit = ranges[0].start if ranges else 0, -1
    parts = []

    def flush_insertions(max_offset: int) -> None:
        while insertions and insertions[0][0] <= max_offset:
            parts.append(insertions.popleft()[1])

    for node in document.nodes:
        if isinstance(node, str):
            # Text inserted before an opening `*` or after a closing one is outside the emphasis.
            if node not in INLINE_END_TAGS:
                flush_insertions(next_start - 1 if node in INLINE_START_TAGS else block_limit)
            parts.append(node)
            continue
        inner = boundaries[bisect_right(boundaries, node.start) : bisect_left(boundaries, node.stop)]
        for start, end in pairwise([node.start, *inner, node.stop]):
            flush_insertions(start)
            tag = "del" if _find_span(deletions, start) else "span"
            html = f'<{tag} data-offset="{start}">{escape(document.source[start:end])}</{tag}>'
            quote = _find_span(quotes, start)
            parts.append(_render_quote(quote, html, start, end) if quote else html)
        # An insertion in the following markup stays in this block, unless a line or cell ends before it.
        next_start = next(next_starts, len(text) + 1)
        boundary = BLOCK_BOUNDARY.search(document.source, node.stop, next_start)
        block_limit = boundary.start() if boundary else next_start - 1
        flush_insertions(node.stop)
    if insertions:
        parts += ["<p>", *(html for _offset, html in insertions), "</p>"]
    return SafeString(f'<div class="markdown">{"".join(parts)}</div>')


def flatten_explanation(text: str) -> list[tuple[str, bool]]:
    """Return the Markdown in `text` as one paragraph: each displayed character, and whether it is bold."""
    document = parse_markdown(text)
    characters: list[tuple[str, bool]] = []
    bold_depth = 0
    for previous, node in pairwise(["", *document.nodes]):
        if isinstance(node, range):
            content = document.source[node.start : node.stop]
        elif node.startswith("<li value"):
            content = f" {node.split('"')[1]}. "
        elif node in ("<td>", "<th>"):
            content = "" if previous == "<tr>" else " / "
        else:
            content = FLATTENED_TAGS.get(node, "")
        for character in content:
            if not character.isspace():
                characters.append((character, bold_depth > 0))
            elif characters and characters[-1][0] != " ":
                characters.append((" ", bold_depth > 0))
        if isinstance(node, str) and node.strip("</>") in BOLD_TAGS:
            bold_depth += -1 if node.startswith("</") else 1
    return characters


def render_characters(characters: Sequence[tuple[str, bool]]) -> SafeString:
    """Render a slice of the result of `flatten_explanation`."""
    parts = []
    for is_bold, group in groupby(characters, itemgetter(1)):
        html = escape("".join(map(itemgetter(0), group)))
        parts.append(f"<b>{html}</b>" if is_bold else html)
    return SafeString("".join(parts))


def find_replacements(original: str, revision: str) -> list[Replacement]:
    """Return the edits that turn `original` into `revision`, in order, ignoring carriage returns."""
    replacements: list[Replacement] = []
    offset = 0
    for kind, text in compute_diff(original, revision):
        start, offset = offset, offset + (0 if kind == "added" else len(text))
        if kind == "same" or not text.strip("\r"):
            continue
        current = Replacement(start, offset, text if kind == "added" else "")
        while replacements:
            previous = replacements[-1]
            if current.start - previous.end > min(MAX_MERGED_GAP, previous.size, current.size):
                break
            inserted = previous.inserted + original[previous.end : current.start] + current.inserted
            current = Replacement(replacements.pop().start, current.end, inserted)
        replacements.append(current)
    minimum_starts = [0, *(replacement.end for replacement in replacements)]
    return [
        _shift_to_line_end(original, replacement, minimum_start)
        for replacement, minimum_start in zip(replacements, minimum_starts, strict=False)
    ]


def _shift_to_line_end(original: str, replacement: Replacement, minimum_start: int) -> Replacement:
    """Move an insertion of whole lines to the end of the previous line, where that gives the same text."""
    line_end = original.rfind("\n", minimum_start, replacement.start)
    prefix = original[line_end : replacement.start]
    if line_end < 0 or replacement.start < replacement.end or not replacement.inserted.endswith(prefix):
        return replacement
    return Replacement(line_end, line_end, prefix + replacement.inserted.removesuffix(prefix))


def _render_insertions(
    document: Document, ranges: list[range], replacements: list[Replacement]
) -> Iterator[tuple[int, str]]:
    """Yield the offset and HTML of each inserted text, and of each deletion that removes only markup."""
    for replacement in replacements:
        start, end = replacement.start, replacement.end
        index = bisect_right(ranges, start, key=attrgetter("stop"))
        if start < end and (index == len(ranges) or ranges[index].start >= end):
            follows_text = index > 0 and ranges[index - 1].stop == start
            yield start if follows_text else end, f"<del>{_escape_change(document.source[start:end])}</del>"
        if replacement.inserted:
            yield end, f"<ins>{_escape_change(replacement.inserted)}</ins>"


def _escape_change(text: str) -> str:
    """Escape `text`. A change of line breaks alone would be invisible, so it gets a symbol."""
    return escape(text if text.strip() else text.replace("\n", "↵"))


def _find_span[Span: (Quote, Replacement)](spans: Sequence[Span], offset: int) -> Span | None:
    """Return the one of the sorted, disjoint `spans` that contains `offset`."""
    index = bisect_right(spans, offset, key=attrgetter("start")) - 1
    return spans[index] if index >= 0 and offset < spans[index].end else None


def _render_quote(quote: Quote, html: str, start: int, end: int) -> str:
    """Wrap one piece of `quote`. The first piece takes the keyboard focus, and the last shows the note."""
    if match := quote.location:
        note = "" if match.exact else _("same sound")
        location = f"{match.first_phrase} {match.start} {match.last_phrase} {match.end}"
        attributes = f'class="quote" data-place="{location}"'
        attributes += ' role="button" tabindex="0"' if start == quote.start else ""
    else:
        note, attributes = _("not found in the transcript"), 'class="unfound"'
    attributes += f' data-note="{escape(note)}"' if note and end == quote.end else ""
    return f"<span {attributes}>{html}</span>"
