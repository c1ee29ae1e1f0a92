"""Parse an explanation's Markdown into HTML tags and ranges of the source text.

Quotes, marked passages and tracked changes are offsets into the stored text, but markdown-it reports only
line numbers. Its tokens are therefore aligned with the source. Raw HTML, entities, links and images are not
parsed.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.rules_inline.state_inline import Delimiter
from markdown_it.token import Token

MAX_NESTING = 20
# Short table rows are padded to the header's width, so a few kilobytes can expand to 65,000 cells.
MAX_TABLE_CELLS = 10_000
MARKUP = re.compile(r"[\s*_#>|:+`~\\-]*")
LANGUAGE_NAME = re.compile(r"\s*(markdown|md|json|text|txt|plaintext)?\s*", re.IGNORECASE)
PRODUCT_SIGN = re.compile(r"(?<=[0-9A-Za-z])\*[0-9A-Za-z]")


@dataclass(frozen=True, slots=True)
class Document:
    """`nodes` holds HTML tags and, in ascending order, the ranges of `source` that are displayed."""

    source: str  # the stored text without carriage returns or NULs, at the same offsets
    nodes: list[str | range]


class AlignmentError(ValueError):
    """The tokens omit source characters that are not markup, or are nested too deeply."""


def parse_markdown(text: str) -> Document:
    """Parse `text`. If that would drop content or exceed a limit, return it as one verbatim paragraph."""
    source = text.replace("\r\n", " \n").replace("\r", "\n").replace("\0", "\ufffd")
    verbatim = Document(source, ['<p class="verbatim">', range(len(source)), "</p>"])
    lines = source.split("\n")
    if max(line.count("|") for line in lines) * len(lines) > MAX_TABLE_CELLS:
        return verbatim
    try:
        return Document(source, _Aligner(source, lines).align_document(PARSER.parse(source)))
    except AlignmentError:
        return verbatim


def _tokenize_asterisks(state: StateInline, silent: bool) -> bool:
    """Tokenize a run of `*` without CommonMark's punctuation clause, which assumes spaces between words.

    Under that clause `**结论：**该` is not bold. A `*` between letters or digits (`3*4`) is text.
    """
    source, start = state.src, state.pos
    if silent or source[start] != "*":
        return False
    can_open, can_close, length = state.scanDelims(start, True)
    end = start + length
    before, after = source[start - 1 : start], source[end : end + 1]
    if PRODUCT_SIGN.match(source, start):
        can_open = can_close = False
    elif length > 1 or not (before + after).isascii():
        can_open, can_close = bool(after.strip()), bool(before.strip())
    for _ in range(length):
        state.push("text", "", 0).content = "*"
        state.delimiters.append(Delimiter(ord("*"), length, len(state.tokens) - 1, -1, can_open, can_close))
    state.pos = end
    return True


def _tokenize_blockquote(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Require a space after `>`, so that a line such as `>2秒的停顿` keeps its comparison sign."""
    offset = state.bMarks[start_line] + state.tShift[start_line]
    return not state.src[offset + 1 : offset + 2].strip("> \t\n") and rules_block.blockquote(
        state, start_line, end_line, silent
    )


def _create_parser() -> MarkdownIt:
    # Indented code and underlined headings are off: models indent prose, and put `---` directly below it.
    parser = MarkdownIt("zero", {"maxNesting": MAX_NESTING})
    parser.enable(["table", "fence", "blockquote", "hr", "list", "heading"])
    parser.enable(["newline", "escape", "backticks", "emphasis"])
    parser.disable("text_join")  # keeps each backslash escape as a token
    parser.inline.ruler.before("emphasis", "asterisks", _tokenize_asterisks)
    parser.block.ruler.at("blockquote", _tokenize_blockquote, {"alt": ["paragraph", "blockquote", "list"]})
    return parser


PARSER = _create_parser()


class _Aligner:
    """Walks the tokens and the source together. `offset` is the first source character not yet consumed."""

    def __init__(self, source: str, lines: list[str]) -> None:
        self.source = source
        self.line_offsets = [0, *accumulate(len(line) + 1 for line in lines)]
        self.offset = 0
        self.nodes: list[str | range] = []

    def align_document(self, tokens: Sequence[Token]) -> list[str | range]:
        row_end = 0
        for token in tokens:
            if token.map:
                self.skip_to(self.line_offsets[token.map[0]])
                row_end = self.line_offsets[token.map[0] + 1] - 1
            match token.type:
                case "inline":
                    self.align_inline(token.children or ())
                case "fence":
                    self.align_fence(token, row_end)
                case "tr_close":
                    self.add_excess_cells(row_end)
                    self.nodes.append("</tr>")
                case "list_item_open":
                    self.consume_markup(token.info + token.markup)
                    # An explicit value keeps the model's own numbers, also where it skips one.
                    self.nodes.append(f'<li value="{int(token.info)}">' if token.info else "<li>")
                case "heading_open":
                    self.consume_markup(token.markup)
                    self.nodes.append("<h3>" if len(token.markup) <= 3 else "<h4>")
                case "heading_close":
                    self.nodes.append("</h3>" if len(token.markup) <= 3 else "</h4>")
                case _:
                    self.add_tag(token)
        self.skip_to(len(self.source))
        return self.nodes

    def align_inline(self, tokens: Sequence[Token]) -> None:
        for token in tokens:
            if token.level > MAX_NESTING:
                raise AlignmentError(f"Nesting level {token.level} exceeds {MAX_NESTING}.")
            match token.type:
                case "text":
                    self.add_text(token.content)
                case "text_special":
                    self.consume_markup(token.markup.removesuffix(token.content))
                    self.add_text(token.content)
                case "softbreak" | "hardbreak":
                    self.consume_markup("\n")
                    self.nodes.append("<br>")
                case "code_inline":
                    self.consume_markup(token.markup)
                    self.nodes.append("<code>")
                    self.add_text(token.content)
                    self.nodes.append("</code>")
                    self.consume_markup(token.markup)
                case _:
                    self.consume_markup(token.markup)
                    self.add_tag(token)

    def align_fence(self, token: Token, first_line_end: int) -> None:
        self.consume_markup(token.markup)
        self.nodes.append("<pre>")
        if not LANGUAGE_NAME.fullmatch(token.info):
            self.add_range(self.offset, min(first_line_end + 1, len(self.source)))
        self.offset = min(first_line_end + 1, len(self.source))
        self.add_text(token.content)
        self.nodes.append("</pre>")

    def add_excess_cells(self, row_end: int) -> None:
        """Add the cells beyond the header's width, which markdown-it drops."""
        for cell in re.finditer(r"[^|\s][^|]*", self.source[self.offset : row_end]):
            self.nodes += [
                "<td>",
                range(self.offset + cell.start(), self.offset + cell.end()),
                "</td>",
            ]
        self.offset = max(self.offset, row_end)

    def add_tag(self, token: Token) -> None:
        self.nodes.append(f"</{token.tag}>" if token.nesting < 0 else f"<{token.tag}>")

    def add_text(self, content: str) -> None:
        """Add the source ranges of `content`, which is a subsequence of the source apart from whitespace."""
        if content[:1].strip():
            self.skip_to(self.find_next(content[0]))
        if self.source.startswith(content, self.offset):
            self.add_range(self.offset, self.offset + len(content))
            return
        for character in content:
            if not character.isspace():
                self.skip_to(self.find_next(character))
            elif not self.source[self.offset : self.offset + 1].isspace():
                continue
            self.add_range(self.offset, self.offset + 1)

    def add_range(self, start: int, end: int) -> None:
        self.offset = end
        if isinstance(previous := self.nodes[-1], range) and previous.stop == start:
            self.nodes[-1] = range(previous.start, end)
        elif start < end:
            self.nodes.append(range(start, end))

    def consume_markup(self, markup: str) -> None:
        self.skip_to(self.find_next(markup))
        self.offset += len(markup)

    def find_next(self, substring: str) -> int:
        if (offset := self.source.find(substring, self.offset)) < 0:
            raise AlignmentError(f"{substring!r} does not occur after offset {self.offset}.")
        return offset

    def skip_to(self, offset: int) -> None:
        if offset > self.offset:
            if not MARKUP.fullmatch(self.source, self.offset, offset):
                raise AlignmentError(f"Offsets {self.offset} to {offset} hold text that no token contains.")
            self.offset = offset
