"""Text width estimation and line wrapping without font metrics."""

import re
import unicodedata

FONT_SIZE = 13
LINE_HEIGHT = 16
# A word or a Chinese phrase with its trailing punctuation. It is split only if it is wider than a line.
_WORD = re.compile(r"\S[^\s（/，。、；：-]*[/，。、；：-]? ?")


def estimate_width(text: str, font_size: float = FONT_SIZE) -> float:
    """Return a slight overestimate of the width in Arial. A Chinese character is 1 em in every font."""
    return font_size * sum(map(_estimate_ems, text))


def wrap_text(text: str, max_width: float) -> list[str]:
    lines = [""]
    for word in _WORD.findall(" ".join(text.split())):
        for fragment in word if estimate_width(word.rstrip()) > max_width else [word]:
            if lines[-1] and estimate_width(lines[-1] + fragment.rstrip()) > max_width:
                lines.append("")
            lines[-1] += fragment
    return [line.strip() for line in lines if line.strip()]


def measure_widest_word(text: str) -> float:
    return max((estimate_width(word.rstrip()) for word in _WORD.findall(text)), default=0)


def _estimate_ems(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WFA" or character in "MWm@%":
        return 1
    if character in " .,:;!|/()[]-'Ifijlrt":
        return 0.34
    return 0.78 if character.isupper() or character in "w&" else 0.59
