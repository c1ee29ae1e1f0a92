"""The diff of a revision, and the category that an explanation states."""

from itertools import groupby
from typing import Literal

from rapidfuzz.distance import Indel

from modeling.text.category import stated_category

__all__ = ["compute_diff", "stated_category"]

Change = Literal["same", "removed", "added"]


def compute_diff(original: str, revision: str) -> list[tuple[Change, str]]:
    """Return a minimal character diff. In a replacement, the removed text precedes the added text."""
    segments: list[tuple[Change, str]] = []
    for is_equal, group in groupby(Indel.opcodes(original, revision), lambda opcode: opcode.tag == "equal"):
        opcodes = list(group)
        old_text = original[opcodes[0].src_start : opcodes[-1].src_end]
        new_text = revision[opcodes[0].dest_start : opcodes[-1].dest_end]
        segments += [("same", old_text)] if is_equal else [("removed", old_text), ("added", new_text)]
    return [(change, text) for change, text in segments if text]
