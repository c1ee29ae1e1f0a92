"""Find the words that an explanation quotes in a transcript.

Punctuation, script and the choice among characters that sound alike are ignored. A syllable that is added,
missing or different is not: 男孩 for 女孩 is just the kind of slip that a rater is looking for.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate

from modeling.transcripts.chinese import HAN, convert_to_simplified

QUOTED = re.compile(
    r"“[^“”]+”|「[^「」]+」|『[^『』]+』|\"[^\"\n]+\"|＂[^＂\n]+＂"
    # A single mark beside a Latin letter is an apostrophe.
    r"|(?<![A-Za-z])(?:‘.+?’|'.+?')(?![A-Za-z])"
)
OMISSION = re.compile(r"[…⋯]+|\.{3,}|。{3,}")
WORD = re.compile(rf"[{HAN}〇]+|\d{{1,12}}(?:\.\d{{1,6}})?[%％年]?|[^\W\d_{HAN}〇]+")
# A single syllable has a homophone in nearly every transcript.
MIN_HOMOPHONE_LENGTH = 2


@dataclass(frozen=True)
class TranscriptLocation:
    """The range from offset `start` of phrase `first_phrase` to offset `end` of phrase `last_phrase`."""

    first_phrase: int
    start: int
    last_phrase: int
    end: int
    exact: bool  # false for a match by homophones


@dataclass(frozen=True)
class Quote:
    """The offsets of a quote in the explanation, including its quotation marks."""

    start: int
    end: int
    location: TranscriptLocation | None


class QuoteFinder:
    """Searches the normalised text of a transcript's `phrases`."""

    def __init__(self, phrases: Sequence[str]) -> None:
        self.phrases = phrases
        self.normalized_text = _normalize_text("\n".join(phrases))

    def find_quotes(self, explanation: str) -> list[Quote]:
        return [
            Quote(*quoted.span(), self.find_location(quoted[0])) for quoted in _find_quoted_text(explanation)
        ]

    def count_quotes(self, explanation: str) -> tuple[int, int]:
        """Return the number of quotes in `explanation` that match, and the total number."""
        found = [self._search(quoted[0]) is not None for quoted in _find_quoted_text(explanation)]
        return sum(found), len(found)

    def find_location(self, quote: str) -> TranscriptLocation | None:
        if not (found := self._search(quote)):
            return None
        start, end, exact = found
        (first_phrase, first, _), (last_phrase, _, last) = (
            self._get_source_span(start),
            self._get_source_span(end - 1),
        )
        return TranscriptLocation(first_phrase, first, last_phrase, last, exact)

    def _search(self, quote: str) -> tuple[int, int, bool] | None:
        parts = [normalized for part in OMISSION.split(quote) if (normalized := _normalize_text(part))]
        if span := _find_in_order(parts, self.normalized_text):
            return *span, True
        if sum(map(len, parts)) >= MIN_HOMOPHONE_LENGTH and (
            span := _find_in_order(
                [part.translate(CANONICAL_HOMOPHONES) for part in parts], self._phonetic_text
            )
        ):
            return *span, False
        return None

    @cached_property
    def _phonetic_text(self) -> str:
        return self.normalized_text.translate(CANONICAL_HOMOPHONES)

    @cached_property
    def _word_index(self) -> tuple[list[tuple[int, re.Match[str]]], list[int]]:
        words = [(index, word) for index, phrase in enumerate(self.phrases) for word in WORD.finditer(phrase)]
        return words, [0, *accumulate(len(_normalize_word(word[0])) for _index, word in words)]

    def _get_source_span(self, position: int) -> tuple[int, int, int]:
        """Return the phrase index, start and end that `position` in the normalised text came from."""
        words, starts = self._word_index
        index = bisect_right(starts, position) - 1
        phrase, word = words[index]
        if not _is_chinese(word[0]):
            return phrase, *word.span()
        start = word.start() + position - starts[index]
        return phrase, start, start + 1


def _find_quoted_text(explanation: str) -> Iterator[re.Match[str]]:
    return (quoted for quoted in QUOTED.finditer(explanation) if WORD.search(quoted[0]))


def _find_in_order(parts: list[str], text: str) -> tuple[int, int] | None:
    starts, end = [], 0
    for part in parts:
        if (start := text.find(part, end)) < 0:
            return None
        starts.append(start)
        end = start + len(part)
    return (starts[0], end) if starts else None


def _normalize_text(text: str) -> str:
    return "".join(map(_normalize_word, WORD.findall(text)))


def _normalize_word(word: str) -> str:
    if _is_chinese(word):
        return word.translate(CANONICAL_CHARACTERS)
    word = unicodedata.normalize("NFKC", word)
    # Brackets keep "cat" from being found in "education".
    return _spell_number(word) if word[0].isdigit() else f"<{word.casefold()}>"


def _is_chinese(word: str) -> bool:
    return "\u3400" <= word[0] <= "\u9fff" or word[0] == "〇"


@lru_cache(maxsize=1024)
def _spell_number(number: str) -> str:
    """Convert `number` to Chinese numerals: recognisers write digits where people write characters."""
    import cn2an

    return str(cn2an.transform(number, "an2cn")).translate(CANONICAL_CHARACTERS)


class _LazyTranslationTable(dict[int, str]):
    """A table for `str.translate` that caches `convert`. Each character maps to exactly one."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        self.convert = convert

    def __missing__(self, code: int) -> str:
        self[code] = self.convert(chr(code))[0]
        return self[code]


_CHARACTER_BY_PINYIN: dict[str, str] = {}


def _get_canonical_homophone(character: str) -> str:
    """Return the character that represents all characters with the toneless pinyin of `character`."""
    from pypinyin import lazy_pinyin  # slow to import, and most studies never need it

    if not _is_chinese(character):
        return character
    return _CHARACTER_BY_PINYIN.setdefault(lazy_pinyin(character)[0], character)


CANONICAL_CHARACTERS = _LazyTranslationTable(
    lambda character: {"〇": "零", "两": "二", "兩": "二"}.get(character) or convert_to_simplified(character)
)
CANONICAL_HOMOPHONES = _LazyTranslationTable(_get_canonical_homophone)
