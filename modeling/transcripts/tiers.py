"""Selection of a TextGrid's speech tiers by name and timing, because the format does not mark them."""

import re
from bisect import bisect_right
from dataclasses import dataclass, replace
from enum import IntEnum
from statistics import median

from modeling.errors import InvalidInputError
from modeling.labels import SPELLINGS
from modeling.messages import _
from modeling.transcripts.chinese import HAN, convert_to_simplified
from modeling.transcripts.speakers import INTERVIEWER, PARTICIPANT
from modeling.transcripts.transcript import Segment


class TierLevel(IntEnum):
    PHRASE = 0
    WORD = 1
    SYLLABLE = 2
    PHONE = 3


def _compile_keywords(words: str) -> re.Pattern[str]:
    """Compile a pattern that matches any of the space-separated `words`, or its plural."""
    return re.compile(f"(?<![a-z])(?:{'|'.join(words.split())})(?:e?s)?(?![a-z])")


LEVEL_KEYWORDS = {
    TierLevel.PHONE: _compile_keywords("phone phoneme phon segment mau 音素 声韵母?"),
    TierLevel.SYLLABLE: _compile_keywords("syllable syll? pinyin 音节 拼音"),
    TierLevel.WORD: _compile_keywords("word token ort character 单?词语? 汉?字"),
    TierLevel.PHRASE: _compile_keywords(
        r"phrase sentence utterance utt text transcript\w* speech content 句子? 文本 转写 内容"
    ),
}
ANNOTATION_KEYWORDS = _compile_keywords(
    r"comment note remark gloss translation pos tag code error event noise pitch tone prosody gesture task "
    r"diagnos\w+ dx group label score mmse moca hkbc info meta\w* name age sex gender "
    "备注 注释 翻译 词性 声调 韵律 噪[声音] 任务 诊断 组别 标签 [评得]分 信息 姓名 年龄 性别"
)
DIAGNOSIS_KEYWORDS = _compile_keywords(
    r"mmse moca hkbc diagnosis 诊断 probable\W?ad " + " ".join(SPELLINGS.values())
)
SPEAKER_KEYWORDS = _compile_keywords("speaker spk patient control 说话人 患者 病人")
MAX_WORD_SECONDS = 1.0
SPEAKER_TIER_NAME = re.compile("speakers?|spk|role|说话人|角色")


@dataclass(frozen=True)
class Tier:
    name: str
    level: TierLevel
    # The casefolded name without its level keyword: "anna" for "Anna - words".
    speaker: str
    intervals: list[Segment]


def build_tier(name: str, rows: list[tuple[str, float, float]]) -> Tier:
    """Infer the level and the speaker from `name`. Each of `rows` is (text, start, end)."""
    normalized_name = convert_to_simplified(name).casefold()
    level = next(
        (level for level, pattern in LEVEL_KEYWORDS.items() if pattern.search(normalized_name)),
        TierLevel.WORD if _has_word_intervals(rows) else TierLevel.PHRASE,
    )
    speaker = re.sub(r"[\W_]+", " ", LEVEL_KEYWORDS[level].sub("", normalized_name)).strip()
    return Tier(name, level, speaker, [Segment(*row, speaker=speaker) for row in rows])


def select_speech_tiers(tiers: list[Tier]) -> list[Tier]:
    """Return each speaker's coarsest tier. Raise InvalidInputError if overlapping tiers are ambiguous."""
    candidates = sorted(
        (tier for tier in tiers if not _is_annotation(tier, tiers)), key=lambda tier: tier.level
    )
    # Syllable and phone tiers are used only if there is no phrase or word tier.
    finest_level = max(TierLevel.WORD, candidates[0].level) if candidates else TierLevel.WORD
    selected: list[Tier] = []
    for tier in sorted((tier for tier in candidates if tier.level <= finest_level), key=_rank_tier):
        if any(tier.speaker == other.speaker for other in selected):
            continue
        # Speakers alternate, whereas an annotation tier overlaps the speech.
        overlapping = [other for other in selected if _has_majority_overlap(tier, other)]
        if not overlapping or INTERVIEWER.fullmatch(tier.speaker) or PARTICIPANT.fullmatch(tier.speaker):
            selected.append(tier)
        elif _rank_tier(overlapping[0]) > 1:
            raise InvalidInputError(
                _(
                    "The tiers “%(first)s” and “%(second)s” cover the same time. Name the tiers that hold "
                    "speech PAR and INV, and name any other “notes”."
                )
                % {"first": overlapping[0].name, "second": tier.name}
            )
    speaker_tier = next(
        (tier for tier in tiers if SPEAKER_TIER_NAME.fullmatch(tier.speaker) and tier not in selected), None
    )
    return [
        _assign_speakers(tier, speaker_tier) if speaker_tier and not tier.speaker else tier
        for tier in selected
    ]


def _has_word_intervals(rows: list[tuple[str, float, float]]) -> bool:
    """Detect a word tier by its content: short intervals, of which at least 90% hold a single word."""
    word_count = sum(not re.search(f" |[{HAN}]{{5}}", text) for text, _start, _end in rows)
    return (
        len(rows) > 2
        and word_count >= 0.9 * len(rows)
        and median(end - start for _text, start, end in rows) < MAX_WORD_SECONDS
    )


def _is_annotation(tier: Tier, tiers: list[Tier]) -> bool:
    """Detect an annotation tier by its name, or by its containing only numbers and diagnosis notes."""
    if ANNOTATION_KEYWORDS.search(convert_to_simplified(tier.name).casefold()):
        return True
    return not _is_spoken_numbers(tier, tiers) and all(
        not _has_letters(interval) or (_rank_tier(tier) > 2 and _is_diagnosis_note(interval.text))
        for interval in tier.intervals
    )


def _is_spoken_numbers(tier: Tier, tiers: list[Tier]) -> bool:
    """Distinguish a speaker's numbers, as in serial subtraction, from the numbering of another tier."""
    if any(map(_has_letters, tier.intervals)) or not any(
        re.search(r"\d", item.text) for item in tier.intervals
    ):
        return False
    has_role = _rank_tier(tier) in (0, 2)
    is_speaker = _rank_tier(tier) < 3 or bool(SPEAKER_KEYWORDS.search(tier.speaker))
    return is_speaker and not any(
        _has_majority_overlap(tier, other)
        for other in tiers
        if any(map(_has_letters, other.intervals)) and (other.speaker == tier.speaker or not has_role)
    )


def _has_letters(interval: Segment) -> bool:
    return bool(re.search(r"[^\W\d]", interval.text))


def _is_diagnosis_note(text: str) -> bool:
    return len(text) < 30 and bool(DIAGNOSIS_KEYWORDS.search(text.casefold()))


def _rank_tier(tier: Tier) -> int:
    """Return 0 for the participant, 1 for a bare level name ("words"), 2 for the interviewer, or else 3."""
    matches = [
        PARTICIPANT.fullmatch(tier.speaker),
        not tier.speaker,
        INTERVIEWER.fullmatch(tier.speaker),
        True,
    ]
    return next(rank for rank, match in enumerate(matches) if match)


def _has_majority_overlap(first: Tier, second: Tier) -> bool:
    """Return whether most intervals of either tier have their midpoint inside an interval of the other."""
    return any(
        2 * sum(_find_at_midpoint(other, interval) is not None for interval in tier.intervals)
        > len(tier.intervals)
        for tier, other in ((first, second), (second, first))
    )


def _assign_speakers(tier: Tier, speaker_tier: Tier) -> Tier:
    """Set each interval's speaker to the text of `speaker_tier` at the interval's midpoint."""
    intervals = [
        replace(interval, speaker=turn.text if (turn := _find_at_midpoint(speaker_tier, interval)) else "")
        for interval in tier.intervals
    ]
    return replace(tier, intervals=intervals)


def _find_at_midpoint(tier: Tier, interval: Segment) -> Segment | None:
    """Return the interval of `tier` that contains the midpoint of `interval`, or None."""
    midpoint = ((interval.start or 0) + (interval.end or 0)) / 2
    index = bisect_right(tier.intervals, midpoint, key=lambda segment: segment.start or 0) - 1
    return tier.intervals[index] if index >= 0 and midpoint < (tier.intervals[index].end or 0) else None
