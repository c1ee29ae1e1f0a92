"""Find the clinical terms in a clause, and map each wording to one canonical keyword."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal

from modeling.text.negation import NEGATION_CUE, is_negated

TermKind = Literal["sign", "ability", "intact", "impaired"]
ABILITY_KINDS: tuple[TermKind, ...] = ("ability", "intact", "impaired")
CHINESE_CHARACTER = re.compile(r"[\u4e00-\u9fff]")
# The maximum distance, in characters, between an ability and its qualifier.
QUALIFIER_WINDOW = 60
# The text allowed between a qualifier and the ability after it, as in "limited use of vocabulary".
_QUALIFIER_GAP = re.compile(r"的?|(?: [a-z-]+(?<! and)(?<! or)){0,2} ")
_CONJUNCTION = re.compile(r"[、和与及或]|、? (?:and|or) |、 ")
# A negation inside a term: "语速不慢", "speech is not slow".
_INNER_NEGATION = re.compile(r"(?<=..)(?:不(?![出起到清明当能住得])|没有|未|无)|\b(?:not|no)\b")


@dataclass(frozen=True)
class Term:
    keyword: str
    # The (start, end) indices, in the clause, of the words that the keyword replaces.
    spans: tuple[tuple[int, int], ...]


class Lexicon:
    def __init__(self, language: str) -> None:
        self.config = tomllib.loads(files(__package__).joinpath(f"{language}.toml").read_text("utf-8"))
        self.stopwords = frozenset(self.config["stopwords"].split())
        self.qualifier_pattern = self._compile_pattern(
            f"(?P<positive>{self.config['positive_qualifiers']})|{self.config['negative_qualifiers']}"
        )
        self.rules: list[tuple[re.Pattern[str], str, TermKind]] = [
            (self._compile_pattern(pattern), name, "sign") for name, pattern in self.config["signs"].items()
        ]
        for name, patterns in self.config["abilities"].items():
            self.rules += [
                (self._compile_pattern(pattern), name, kind)
                for pattern, kind in zip(patterns, ABILITY_KINDS, strict=False)
                if pattern
            ]

    def find_terms(self, clause: str) -> Iterator[Term]:
        for match, name, kind in self._match_rules(clause):
            if kind == "sign":
                yield self._build_sign_term(match, name)
            elif kind == "ability":
                yield self._build_ability_term(match, name)
            else:
                is_intact = (kind == "intact") != is_negated(clause, *match.span())
                yield Term(self._format_ability(name, is_intact), (match.span(),))

    def names_deficit(self, phrase: str) -> bool:
        """Return whether `phrase` contains a sign, or a negative qualifier such as "errors"."""
        return any(kind in ("sign", "impaired") for _, _, kind in self._match_rules(phrase)) or any(
            not qualifier["positive"] for qualifier in self.qualifier_pattern.finditer(phrase)
        )

    def names_ability(self, phrase: str) -> bool:
        """Return whether `phrase` contains an ability with no qualifier."""
        return any(term.keyword in self.config["abilities"] for term in self.find_terms(phrase))

    def _match_rules(self, clause: str) -> Iterator[tuple[re.Match[str], str, TermKind]]:
        """Yield the leftmost longest matches that do not overlap."""
        matches = [(match, name, kind) for rule, name, kind in self.rules for match in rule.finditer(clause)]
        position = 0
        for match, name, kind in sorted(matches, key=lambda item: (item[0].start(), -item[0].end())):
            if match.start() >= position:
                position = match.end()
                yield match, name, kind

    def _build_sign_term(self, match: re.Match[str], name: str) -> Term:
        negated = _INNER_NEGATION.search(match[0]) or is_negated(
            match.string, *match.span(), include_inability=False
        )
        return Term(self.config["negated_format"].format(name) if negated else name, (match.span(),))

    def _build_ability_term(self, match: re.Match[str], name: str) -> Term:
        clause = match.string
        if qualifier := self._find_qualifier(match):
            negated = is_negated(clause, qualifier.start(), max(qualifier.end(), match.end()))
            is_intact = bool(qualifier["positive"]) != negated
            return Term(self._format_ability(name, is_intact), (match.span(), qualifier.span()))
        # A negated ability is impaired without a qualifier: "缺乏逻辑", "lacks detail".
        keyword = self._format_ability(name, False) if is_negated(clause, *match.span()) else name
        return Term(keyword, (match.span(),))

    def _find_qualifier(self, ability: re.Match[str]) -> re.Match[str] | None:
        """Return the qualifier directly before `ability`, or else the next one in the same phrase."""
        clause, (start, end) = ability.string, ability.span()
        window = max(0, start - QUALIFIER_WINDOW), end + QUALIFIER_WINDOW
        for qualifier in self.qualifier_pattern.finditer(clause, *window):
            if qualifier.end() <= start and _QUALIFIER_GAP.fullmatch(clause, qualifier.end(), start):
                # In "语法正确词汇贫乏" the preceding qualifier belongs to another ability.
                if clause[qualifier.end()] in "的 " or not self.qualifier_pattern.search(
                    clause, end, end + 6
                ):
                    return qualifier
            elif qualifier.start() >= end:
                gap = clause[end : qualifier.start()]
                ends_phrase = any(
                    cue.lastgroup == "terminator" and cue[0] != ":" for cue in NEGATION_CUE.finditer(gap)
                )
                # In "vocabulary and poor grammar" the next qualifier belongs to another ability.
                return None if ends_phrase or _CONJUNCTION.fullmatch(gap) else qualifier
        return None

    def _format_ability(self, name: str, is_intact: bool) -> str:
        return self.config["intact_format" if is_intact else "impaired_format"].format(name)

    def _compile_pattern(self, pattern: str) -> re.Pattern[str]:
        boundary = self.config["boundary"]
        return re.compile(f"{boundary}(?:{pattern.replace('~', self.config['gap'])}){boundary}")


@cache
def load_lexicon(language: str) -> Lexicon:
    return Lexicon(language)
