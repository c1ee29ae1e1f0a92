"""Extract the keywords of an explanation: its clinical terms, then its other content words."""

import re
from collections.abc import Iterable, Iterator

from modeling.text.clauses import split_clauses
from modeling.text.findings import rewrite_findings
from modeling.text.lexicon import CHINESE_CHARACTER, load_lexicon
from modeling.text.negation import NEGATION_CUE, is_negated

# Hit rates of different versions are not comparable. After a change to a rule or a lexicon, increment the
# version and add a migration that recomputes the stored keywords.
LOCAL_EXTRACTOR_NAME = "lexicon-2"

_TOKEN = re.compile(r"(?P<zh>[\u4e00-\u9fff]+)|(?P<number>\d+(?:\.\d+)?)|[^\W\d\u4e00-\u9fff]{2,}")
# The content parts of speech, by the first letter of jieba's tag, and the prefix that negates each.
_NEGATION_PREFIX_BY_TAG = dict.fromkeys("nslijx", "无") | {"v": "未", "a": "不", "z": "不"}
# List numbers, and quantifiers that the segmenter splits wrongly (多处长时间 does not contain 处长).
_IGNORED_TEXT = re.compile(r"^\(?\d+(?:$|[)、])|[多几数][处次]")
_NEGATED_KEYWORD = re.compile(r"^(?:无|no )")


def extract_keywords(text: str) -> list[str]:
    """Return the distinct keywords of `text`. A negated finding has a different keyword from the finding."""
    terms: list[str] = []
    words: list[str] = []
    for line in rewrite_findings(text):
        for clause in split_clauses(line):
            clause_terms, clause_words = _extract_clause_keywords(clause)
            if ":" in clause:
                # In "停顿:未见长时间停顿" the label is a topic, and the value negates it.
                negated = {
                    _NEGATED_KEYWORD.sub("", term) for term in clause_terms if _NEGATED_KEYWORD.match(term)
                }
                clause_terms = [term for term in clause_terms if term not in negated]
            terms += clause_terms
            words += clause_words
    return list(dict.fromkeys(terms + words))


def _extract_clause_keywords(clause: str) -> tuple[list[str], list[str]]:
    """Return the clinical terms of `clause`, and the content words outside those terms."""
    terms, remainder = [], clause
    for language in ("zh", "en") if CHINESE_CHARACTER.search(clause) else ("en",):
        found_terms = list(load_lexicon(language).find_terms(remainder))
        terms += [term.keyword for term in found_terms]
        remainder = _mask_spans(remainder, (span for term in found_terms for span in term.spans))
    spans = [cue.span() for cue in NEGATION_CUE.finditer(clause) if cue.lastgroup != "pseudo_negation"]
    spans += [match.span() for match in _IGNORED_TEXT.finditer(clause)]
    words = [
        negation_prefix + word if is_negated(clause, start, end) else word
        for word, negation_prefix, start, end in _find_content_words(_mask_spans(remainder, spans))
    ]
    return terms, words


def _mask_spans(text: str, spans: Iterable[tuple[int, int]]) -> str:
    characters = list(text)
    for start, end in spans:
        characters[start:end] = " " * (end - start)
    return "".join(characters)


def _find_content_words(text: str) -> Iterator[tuple[str, str, int, int]]:
    """Yield (word, negation prefix, start index, end index) for each content word."""
    # Imported lazily: their dictionaries are slow to load, and most importers need only EXTRACTOR.
    import rjieba
    import simplemma

    for token in _TOKEN.finditer(text):
        if token["zh"]:
            end = token.start()
            # The HMM would merge unknown words with their neighbours, differently in each text.
            for word, tag in rjieba.tag(token[0], hmm=False):
                end += len(word)
                # A single character counts only as a noun, such as an animal in a fluency test.
                is_content = tag[0] in _NEGATION_PREFIX_BY_TAG if len(word) > 1 else tag == "n"
                if is_content and word not in load_lexicon("zh").stopwords:
                    yield word, _NEGATION_PREFIX_BY_TAG[tag[0]], end - len(word), end
        elif token["number"]:
            yield token[0], "≠", *token.span()
        else:
            word = simplemma.lemmatize(token[0], "en").lower()
            if load_lexicon("en").stopwords.isdisjoint((word, token[0])):
                yield word, "no ", *token.span()
