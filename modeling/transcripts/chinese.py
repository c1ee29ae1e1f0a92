"""Chinese text normalisation: Simplified characters, and no spaces between words."""

import re
from collections.abc import Callable
from functools import cache

HAN = "\u3400-\u9fff"
SPACE_INSIDE_CHINESE = re.compile(f"(?<=[{HAN}，。？！、]) (?=[{HAN}，。？！、])")
# OpenCC does not convert the particle 著 (看著), because the character is also Simplified (显著).
PARTICLE = re.compile("(?<![显土名原巨专论编卓昭])著(?![名作称述者书])")


def convert_to_simplified(text: str) -> str:
    """Convert Traditional characters to Simplified."""
    return PARTICLE.sub("着", load_converter()(text))


def normalize_spaces(text: str) -> str:
    """Collapse whitespace to single spaces, and remove the spaces between Chinese characters."""
    return SPACE_INSIDE_CHINESE.sub("", " ".join(text.split()))


@cache
def load_converter() -> Callable[[str], str]:
    """Return OpenCC's Traditional-to-Simplified conversion, which is loaded on first use."""
    from opencc import OpenCC

    return OpenCC("t2s").convert
