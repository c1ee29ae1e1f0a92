"""The three classes, their spellings, and the score cutoffs that define them."""

import re
import unicodedata

from modeling.errors import InvalidInputError
from modeling.messages import _

# In order of severity, which is also the order of a three-class head's outputs.
CLASSES = ("HC", "MCI", "AD")
BINARY = ("HC", "AD")

SPELLINGS = {
    "HC": "hc nc cn cc control controls healthy healthycontrol normal normalcontrol "
    "cognitivelynormal 正常 认知正常 健康 健康对照 正常对照 对照 認知正常",
    "MCI": "mci mildcognitiveimpairment 轻度认知障碍 轻度认知损害 轻度认知功能障碍 輕度認知障礙",
    "AD": "ad cd dementia probablead alzheimer alzheimers alzheimersdisease dementialevelimpairment "
    "痴呆 痴呆水平损害 阿尔茨海默病 阿尔茨海默症 阿尔兹海默症 老年痴呆 癡呆 失智",
}
_LABELS_BY_SPELLING = {word: label for label, words in SPELLINGS.items() for word in words.split()}

# Words and marks that negate a label or leave it open: any symbol except "+", quotation marks and
# separators, or a dash that does not join two words. "Probable AD" is a diagnosis, so it is not listed.
QUALIFIER = re.compile(
    r"\b(no|not|non|possible|suspected|r/o)\b|非|不|未|否|无|疑|待|可能|排除|除外|阴性"
    r"|(?<!\w)[-‐-―−]|[-‐-―−](?!\w)|[^\w\s()\[\]【】/.,;:。、+'\"‘’“”\u200b\ufeff‐-―−-]"
)

# The lowest score that still counts as HC, and as MCI.
CUTOFFS = {"moca": (26, 18), "hkbc": (21, 17)}


def parse_label(text: str) -> str:
    """Return the class for a spelling such as "hc", "Probable AD" or "轻度认知障碍（MCI）"."""
    normalized = unicodedata.normalize("NFKC", text).casefold()
    if re.fullmatch(r"[\d.\s]+", normalized):
        raise InvalidInputError(
            _("“%(text)s” is a number, and corpora number the classes differently. Write HC, MCI or AD.")
            % {"text": text}
        )
    if QUALIFIER.search(normalized) and any(spelling in normalized for spelling in _LABELS_BY_SPELLING):
        raise InvalidInputError(
            _("“%(text)s” is negated, unconfirmed or a change of class. Write the confirmed HC, MCI or AD.")
            % {"text": text}
        )
    words = (re.sub(r"[\W_]|组$", "", part) for part in re.split(r"[()/]", normalized))
    labels = {_LABELS_BY_SPELLING.get(word, "") for word in words if word}
    if len(labels) != 1 or "" in labels:
        raise InvalidInputError(
            _("“%(text)s” is not a known category. Write HC, MCI or AD.") % {"text": text}
        )
    return labels.pop()


def parse_classes(text: str) -> tuple[str, ...]:
    """Parse a corpus's classes from a list such as "HC,AD"."""
    labels = {parse_label(part) for part in re.split(r"[,，;、]", text) if part.strip()}
    classes = tuple(label for label in CLASSES if label in labels)
    if classes not in (CLASSES, BINARY):
        raise InvalidInputError(_("The classes must be HC,MCI,AD or HC,AD."))
    return classes
