"""Extract the category that an explanation concludes with.

Each mention of a category becomes a claim, ranked by its stance and by its position in the layout. The
highest-ranked claims decide. If they disagree, the result is None.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import cached_property

from modeling.text.layout import CHECKED, UNCHECKED, Line, parse_lines
from modeling.text.mentions import CATEGORY_BY_TOKEN, CATEGORY_TOKEN, tokenize_mentions
from modeling.text.stance import MODIFIERS, Mention, Stance, find_mentions, has_alternative, is_negated_after


class Rank(IntEnum):
    NEGATION = auto()  # "not AD": it only vetoes
    MENTION = auto()  # a category in a sentence about the speaker, with no known predicate
    ASSOCIATION = auto()  # "typically seen in MCI", or a remark on one finding in a list
    IMPLICATION = auto()  # "no sign of cognitive impairment"
    ASSERTION = auto()  # "this suggests MCI"
    DESCRIPTION = auto()  # "the speaker has MCI"
    ABSTENTION = auto()  # "overall, the category cannot be determined"
    INDIRECT_CONCLUSION = auto()  # "overall, within normal limits", or the highest probability in a list
    CONCLUSION = auto()  # "overall, this suggests MCI"
    CHOICE = auto()  # "overall, MCI is most likely"
    ANSWER = auto()  # "Diagnosis: MCI"
    FINAL_ANSWER = auto()  # "Final diagnosis: MCI"


class Section(Enum):
    BODY = auto()
    SUMMARY = auto()  # an interim assessment, or that of one finding
    CONCLUSION = auto()
    FINAL_CONCLUSION = auto()
    ASIDE = auto()  # a differential, advice, definitions or a disclaimer


_CONCLUDING_SECTIONS = (Section.SUMMARY, Section.CONCLUSION, Section.FINAL_CONCLUSION)


@dataclass(frozen=True)
class Claim:
    rank: Rank
    category: str | None
    sentence_index: int
    after_contrast: bool = False


@dataclass(frozen=True)
class Sentence:
    text: str
    section: Section
    is_list_entry: bool
    opens_section: bool
    has_inline_label: bool

    @cached_property
    def is_concluding(self) -> bool:
        return self.section in _CONCLUDING_SECTIONS or bool(_CONCLUSION_MARKER.search(self.text))

    @cached_property
    def is_definition(self) -> bool:
        return bool(_DEFINITION.search(self.text))

    @cached_property
    def is_about_speaker(self) -> bool:
        return not self.is_list_entry and (self.is_concluding or bool(_SPEAKER_REFERENCE.search(self.text)))


_REASONING_END = re.compile(r"</(?:think|thinking|thought|scratchpad)>|◁/think▷|\[/think\]", re.IGNORECASE)
_REASONING_START = re.compile(r"<(?:think|thinking|thought|scratchpad)>|◁think▷|\[think\]", re.IGNORECASE)
_SENTENCE = re.compile(r"(?:[^。.!?;|]|\.(?=\d))+\??")
_LABEL = re.compile(r"([^:,。]{1,40}?) ?(?::|$| [-–—] |→|=>?|——) ?")
_CONCLUDING_SECTION_LABEL = re.compile(
    r"(?:最终|最后|综合|总体|整体|临床|筛查|辅助|初步|我的|模型|认知(?:功能|状态|状况|水平)?|受试者"
    r"|最?可能的?|倾向性?|所属|分析|输出|建议(?=[分诊类])|[的与及和/ ])*+"
    r"(?:结论|诊断|判[断定别]|分类|类别|分组|预测|评[估定价]|结果|答案?|回答|标签|印象|意见|总结|小结|倾向"
    r"|归类|(?<=状[态况])|(?<=水平))"
    r"(?:结[论果]|类别|标签|意见|印象|倾向|如下|[为是]|[与及和](?:建议|依据|理由|判断|结论|说明))*"
    r"|(?:(?:final|overall|my|the|clinical|screening|diagnostic|predicted|most|likely|probable|primary"
    r"|working|cognitive|best"
    r"|suggested|model|assigned|preliminary|provisional|revised|in|summary) )*"
    r"(?:conclusions?|diagnosis|classification|category|class|label|prediction|pred|assessment|verdict"
    r"|answer|impression|result|output"
    r"|decision|judge?ment|determination|status|summary|group|outcome|dx|bottom line|tl;?dr|overall|fit"
    r"|match|call|interpretation|opinion)"
    r"(?: (?:is|result|label|category)| (?:and|&|/) \w+)?"
)
_FINAL_LABEL = re.compile(r"最终|最后|final|revised")
_INTERIM_LABEL = re.compile(r"初步|小结|preliminary|interpretation")
_FINDING_LABEL = re.compile(r"评[估价]|结果|倾向|assessment|result|status|fit|match")
_ASIDE_LABEL = re.compile(
    r"鉴别|建议|随访|注意|声明|备注|局限|风险|定义|标准|参考|背景|排除|其他|下一步|后续|提醒|不支持"
    r"|为什么不|为何不|次要|备选|真实|^注$|^说明$"
    r"|\b(?:differentials?|recommend\w*|next|follow|disclaimer|notes?|caveats?|limitations?|risk"
    r"|definitions?|criteria|background"
    r"|alternatives?|other|ruled?|excluded|against|why not|less likely|prognosis|options|runner|second\w*"
    r"|truth|true|plan)\b"
)
_CONCLUSION_MARKER = re.compile(
    r"综上|综合|总之|总结|权衡|总[体的][而来上]|整体[而来上看]|总体|因此|所以|故(?!事)|由此|据此"
    r"|最终(?![能未都由也仍])|(?<![下出本该此])结论|我(?:认为|判断|的判断)|(?:基于|根据|结合)(?:以上|上述)"
    r"|\b(?:overall|therefore|thus|hence|in (?:conclusion|summary|short|sum)|together|altogether|on balance"
    r"|all things|to sum"
    r"|final\w*|ultimately|conclu\w+|i (?:think|believe|would)|(?:based on|given) (?:the above|these|this"
    r"|all))\b|^so\b"
)
_ABSTENTION = re.compile(
    r"(?:无法|不能|难以|不足以|尚难|不[宜作做予])[^,]{0,8}(?:判[断定]|分类|区分|结论|确定|归类|评估)"
    r"|很?难说|不确定|待定|介于[^,]{1,12}之间"
    r"|\b(?:(?:cannot|unable to|not possible to|impossible to|insufficient \w+ to)(?: \w+){0,3} (?:determin"
    r"|classif|conclu|tell|say|decid"
    r"|distinguish|assess)|(?:hard|difficult) to (?:say|tell)|inconclusive|indeterminate|undetermined"
    r"|uncertain|unknown|insufficient (?:data|information)|between [HMAN])"
)
_OPENING_MENTION = re.compile(
    rf"(?:\(?[a-d0-3][.)]? ?\(?)?{MODIFIERS}({CATEGORY_TOKEN})(?:阶段|期|组|类|患者|状态|可能| category"
    rf"| group| range)?"
    r"(?= ?(?:$|[,:()=✓✗—–\"\d]|- |而非)| (?:with|rather|likely|because|based)\b)"
)
# The text before "normal" when it describes the person, and not one feature such as the speech rate.
_WHOLE_PERSON_PREFIX = re.compile(
    r"(?:[ :]|综上|所述|综合|来看|而言|看|整体|总体|上|[该这位此名]|样|受试者|被试|说话[人者]|老人|患者"
    r"|[他她其]|的|言语|语言|表现|各项|指标|[均都仍尚应更]|基本|完全|目前"
    r"|属于?|处[于在]|符合|同龄人?|可能|倾向于?|考虑|判[断定]|[分归]类|[为是在]"
    r"|\b(?:overall|the|this|an?|speaker|participant|subject|patient|he|she|his|her|performance|speech"
    r"|language|sample|profile"
    r"|findings|is|are|appears?|seems?|sounds?|falls?|to|be|well|most|in|[a-z]+ly)\b|'s)*+"
)
_WHOLE_PERSON_SUBJECT = re.compile(
    r"整体|总体|受试者|被试|说话[人者]|老人|样的表现|\b(?:overall|speaker|participant|subject)\b"
)
_SPEAKER_REFERENCE = re.compile(
    r"受试者|受测者|被试|说话[人者]|该患者|个案|本例|这[位段种]|老人|[他她]|表现|这些|上述|以上"
    r"|\b(?:the (?:speaker|speech|participant|subject|patient|performance|findings|pattern|profile|evidence"
    r"|sample|recording)"
    r"|these|this|he|she|his|her)\b"
)
# Words of disclaimers, procedures and statements about a population.
_GENERAL_TOPIC = re.compile(
    r"诊断|确诊|[需须]|应[当该由]|医[生师院]|研究|测[试验]|量表|检[查测]|随访|[提谈说]到|参考|包括"
    r"|[HMA]患者|^[HMA]"
    r"|\b(?:diagnos\w+|requir\w+|need\w*|should|must|clinic\w*|doctor|neurologist|study|research|test\w*"
    r"|task|screening|evaluat\w+"
    r"|follow|mention\w*|talk\w*|sa(?:ys|id)|includ\w+|patients|people(?! living)|those|question"
    r"|consider\w*)\b"
)
# A yes/no question about one category, with its answer: "是否患有A:是", "does she have A? yes".
_AFFIRMED_QUESTION = re.compile(
    r"(?:是否|有无|\b(?:does|is) )[^HMA?:\n]{0,40}([HMAP])[^HMA?:\n]{0,12}[?:]\s?(?:是的?|有|yes)(?!\w)"
)
_DEFINITION = re.compile(
    r"^[HMA](?:是|指|属于| is | refers )|\bcommon (?:cause|form|type)|最常见的(?:原因|病因|类型)"
)
_ORDERED_OPTIONS = re.compile(
    r"([HMAPN]) ?>+ ?[HMAPN]|(?:从高到低|排序|most to least|ranking)[^HMAPN]{0,20}([HMAPN])"
)
# A category as the whole value of a label that is neither a known conclusion label nor an aside.
_CATEGORY_FIELD = re.compile(
    rf"(?![^:]*(?:[不未无非]|\bnot?\b))[^:]{{1,80}}(?::|—|→){MODIFIERS}([HMAPQ])(?: ?\([^()]*\))?"
)
_PERCENTAGE = r"(?P<number>\d{1,3}(?:\.\d{1,9})?(?= ?%| ?/ ?10)|[01]?\.\d{1,9}(?!\d))"
_PROBABILITY_AFTER = re.compile(
    rf"(?P<token>{CATEGORY_TOKEN})(?:[ :=(),~≈\"-]|的|概率|可能性|置信度|[约为占]|probability|prob"
    rf"|likelihood|confidence|score|at|about|is)"
    rf"{{0,12}}{_PERCENTAGE}"
)
_PROBABILITY_BEFORE = re.compile(
    rf"{_PERCENTAGE} ?%?(?: |的|概率|可能性?|[为是]|chance|probability|likely|of"
    rf"|for){{0,5}}(?P<token>{CATEGORY_TOKEN})"
)
# The verbal ratings of an option, from lowest to highest.
_RATINGS = [
    re.compile(rf"(?:[ :(,—–-]|可能性|概率|符合程度|likelihood|probability)*(?:{words})")
    for words in (
        rf"{UNCHECKED}|[较很极最]?[低小]|否|不|无|未|可?排除|(?:very )?(?:low|unlikely)|no\b|not\b|less"
        rf"|least|poor|weak|false|ruled|excluded",
        r"中等?(?!度)|部分|有?可能(?!性)(?![较很最]?[大高])|moderate|medium|possibl|partial",
        r"[较很]?[高大]|是(?!指)|(?:基本)?符合|支持|很可能|high|likely|probable|yes|true|good|strong"
        r"|consistent|supported|fits",
        rf"{CHECKED}|[最极](?![低小不])|高度|首[选先]|most|best|very (?:high|likely)|favou?red|selected",
    )
]
_POSITIVE_RATING = 2


def stated_category(text: str) -> str | None:
    """Return "HC", "MCI" or "AD", or None if `text` states no category or states conflicting ones."""
    # A reasoning block is not part of the answer. An unclosed one means that the text was truncated.
    answer = _REASONING_START.split(_REASONING_END.split(text)[-1])[0]
    sentences = list(_split_sentences(answer))
    claims = list(_find_option_claims(sentences))
    for index, sentence in enumerate(sentences):
        claims += _find_sentence_claims(sentence, index)
    return _select_category(claims, last_index=len(sentences) - 1, is_truncated=_is_truncated(answer))


def _is_truncated(text: str) -> bool:
    return not re.search(r"[。.!！)）*|`}>”\"]$", text.rstrip()[-1:])


def _select_category(claims: list[Claim], *, last_index: int, is_truncated: bool) -> str | None:
    top_rank = max((claim.rank for claim in claims), default=Rank.NEGATION)
    if top_rank == Rank.NEGATION:
        return None
    top_claims = sorted(
        (claim for claim in claims if claim.rank == top_rank), key=lambda claim: claim.sentence_index
    )
    winner = top_claims[-1]
    # Of conflicting claims, the last counts only if it corrects the others and the text does not abstain.
    is_correction = winner.after_contrast and all(claim.category for claim in claims)
    if any(claim.category != winner.category for claim in top_claims) and not (
        is_correction or top_rank == Rank.FINAL_ANSWER
    ):
        return None
    if top_rank <= Rank.IMPLICATION and is_truncated and winner.sentence_index < last_index:
        return None
    if top_rank == Rank.MENTION and (is_truncated or 0 < winner.sentence_index < last_index - 1):
        return None
    for claim in claims:
        if top_rank < Rank.ANSWER and claim.sentence_index > winner.sentence_index:
            is_negated = claim.rank == Rank.NEGATION and claim.category == winner.category
            is_retracted = is_negated and (top_rank < Rank.CONCLUSION or claim.after_contrast)
            is_disputed = claim.rank > Rank.NEGATION and claim.category != winner.category
            if is_retracted or (is_disputed and top_rank <= Rank.ASSERTION and claim.after_contrast):
                return None
    return winner.category


def _split_sentences(text: str) -> Iterator[Sentence]:
    """Yield the tokenized sentences of `text`, each with the section that its label or heading opens."""
    heading_section = list_section = Section.BODY
    opens_section = False
    for line in parse_lines(text):
        is_list_entry = line.kind in ("item", "row", "header")
        for content in map(tokenize_mentions, _flatten_line(line)):
            if not (is_list_entry or opens_section):
                list_section = heading_section
            section, has_label = list_section, False
            for sentence in (match[0].strip() for match in _SENTENCE.finditer(content)):
                while (label := _LABEL.match(sentence)) and not re.search(CATEGORY_TOKEN, label[1]):
                    is_title = label.end() == len(sentence) and len(sentence) >= len(content) - 1
                    label_section = _classify_label(label[1], is_list_entry=is_list_entry)
                    if is_title and (
                        line.kind == "heading"
                        or content.endswith(":")
                        or label_section in _CONCLUDING_SECTIONS
                    ):
                        section = list_section = label_section
                        heading_section = section if line.kind == "heading" else heading_section
                    elif label_section == Section.BODY or label.end() == len(label[1]):
                        break
                    else:
                        section, has_label = label_section, True
                    sentence, opens_section = sentence[label.end() :], True
                if sentence:
                    yield Sentence(
                        sentence, section, is_list_entry, opens_section, has_label and opens_section
                    )
                    opens_section = False


def _flatten_line(line: Line) -> list[str]:
    """Return the line's text. A table row becomes "label: value" pairs, by row and by column."""
    if not line.cells:
        return [line.text]
    first_cell, *other_cells = line.cells
    if line.kind == "header":
        is_field = len(other_cells) == 1 and re.match(CATEGORY_TOKEN, tokenize_mentions(other_cells[0]))
        return [f"{first_cell}: {other_cells[0]}"] if is_field else []
    column_pairs = [
        f"{header}: {cell}"
        for header, cell in zip(line.header_cells, line.cells, strict=False)
        if re.fullmatch(r"[\d. %]+|✓", cell) and re.fullmatch(CATEGORY_TOKEN, tokenize_mentions(header))
    ]
    return column_pairs or [f"{first_cell}: {', '.join(other_cells)}"]


def _classify_label(label: str, *, is_list_entry: bool) -> Section:
    label = re.sub(r" ?\([^()]*\)|^[✓ ]+", "", label)
    if _CONCLUDING_SECTION_LABEL.fullmatch(label) or (
        _CONCLUSION_MARKER.match(label) and label.endswith(("为", "是", "is"))
    ):
        if _INTERIM_LABEL.match(label) or (is_list_entry and _FINDING_LABEL.fullmatch(label)):
            return Section.SUMMARY
        return Section.FINAL_CONCLUSION if _FINAL_LABEL.search(label) else Section.CONCLUSION
    return Section.ASIDE if _ASIDE_LABEL.search(label) else Section.BODY


def _find_sentence_claims(sentence: Sentence, index: int) -> Iterator[Claim]:
    text = sentence.text
    is_concluding_section = sentence.section in _CONCLUDING_SECTIONS
    # "诊断:M?" is a clinician's notation for a suspected diagnosis.
    text = text.removesuffix("?") if sentence.has_inline_label and len(text) == 2 else text
    if text.endswith("?") or re.search(rf"{UNCHECKED} ?{CATEGORY_TOKEN}", text):
        return
    if opening := _match_opening_mention(text):
        if sentence.has_inline_label and is_concluding_section and not _find_probabilities([sentence]):
            is_ambiguous_word = opening[1] in "NW" and sentence.is_list_entry
            rank = Rank.INDIRECT_CONCLUSION if is_ambiguous_word else _get_answer_rank(sentence)
            yield Claim(rank, CATEGORY_BY_TOKEN[opening[1]], index)
            return
        if text.startswith(":", opening.end()):
            return  # the definition or the rating of an option
    is_concluding = sentence.is_concluding
    if _ABSTENTION.search(text):
        yield Claim(Rank.ABSTENTION if is_concluding else Rank.MENTION, None, index)
    if (field := _CATEGORY_FIELD.fullmatch(text)) and sentence.section != Section.ASIDE:
        yield Claim(
            Rank.ASSERTION if sentence.is_list_entry else Rank.DESCRIPTION, CATEGORY_BY_TOKEN[field[1]], index
        )
    mentions = list(find_mentions(text))
    negated_tokens = {mention.token for mention in mentions if mention.stance == Stance.NEGATED}
    implies_healthy = "I" in negated_tokens or {"M", "A"} <= negated_tokens
    if implies_healthy and _IMPAIRMENT_ABSENT.search(text) and sentence.section != Section.ASIDE:
        yield Claim(Rank.INDIRECT_CONCLUSION if is_concluding else Rank.IMPLICATION, "HC", index)
    for mention in mentions:
        if mention.stance == Stance.UNDECIDED:
            yield Claim(Rank.ABSTENTION if is_concluding else Rank.ASSERTION, None, index)
            return
        if mention.token != "I" and (mention_rank := _rank_mention(mention, sentence)):
            yield Claim(mention_rank, CATEGORY_BY_TOKEN[mention.token], index, mention.after_contrast)


# Negated impairment implies HC only where its presence is negated: not in "fatigue does not explain I".
_IMPAIRMENT_ABSENT = re.compile(
    r"(?:[未无]|没有|[看听]不[出到]|不(?:存在|支持|符合|提示|考虑|构成)|排除)(?![法论])[^,释因于]{0,16}[IM]"
    r"|I[^,]{0,5}(?:无|未见|否)"
    r"|\b(?:no|without|neither|free of|absence of|negative for|nothing|unlikely|against|not (?:\w+ ){0,3}?"
    r"(?:show|suggest|indicat|support|exhibit|display|have|meet|find|see|detect|consistent|reveal|point"
    r"|suspect|think|believe|hear|appear|raise|notice|observe|demonstrate|present)\w*)\b"
    r"(?:(?!explain|account|due|cause[ds]|attribut|determin|diagnose|sever|way\b)[^,]){0,60}[IM]"
    r"|I(?::| is) (?:no|absent|unlikely)"
)


def _match_opening_mention(text: str) -> re.Match[str] | None:
    """Match a category that opens `text` as a phrase of its own, with no alternative after it."""
    opening = _OPENING_MENTION.match(text)
    if not opening or has_alternative(text, opening.start(1)) or re.match(r"(?:in|with|for|like) \w,", text):
        return None
    return opening


def _get_answer_rank(sentence: Sentence) -> Rank:
    if sentence.section == Section.SUMMARY:
        return Rank.ASSERTION if sentence.is_list_entry else Rank.CONCLUSION
    return Rank.FINAL_ANSWER if sentence.section == Section.FINAL_CONCLUSION else Rank.ANSWER


def _rank_mention(mention: Mention, sentence: Sentence) -> Rank | None:
    stance, is_concluding = mention.stance, sentence.is_concluding
    if mention.token in "NW" and stance != Stance.SELECTED:
        if stance in (
            Stance.NEGATED,
            Stance.ASSOCIATED,
            Stance.INCIDENTAL,
        ) or not _WHOLE_PERSON_PREFIX.fullmatch(mention.clause_prefix):
            return None
        if is_concluding:
            return Rank.INDIRECT_CONCLUSION
        return Rank.IMPLICATION if _WHOLE_PERSON_SUBJECT.search(mention.clause_prefix) else None
    if stance == Stance.NEGATED:
        return Rank.NEGATION if sentence.section != Section.ASIDE and not sentence.is_list_entry else None
    if stance == Stance.SELECTED:
        if sentence.section in _CONCLUDING_SECTIONS and sentence.opens_section:
            return _get_answer_rank(sentence)
        if is_concluding:
            return Rank.CHOICE
        return (
            Rank.ASSERTION if sentence.is_list_entry or sentence.section == Section.ASIDE else Rank.CONCLUSION
        )
    if sentence.section == Section.ASIDE and not is_concluding:
        return None
    if stance == Stance.ASSERTED:
        if sentence.section in _CONCLUDING_SECTIONS and sentence.opens_section:
            return min(Rank.CHOICE, _get_answer_rank(sentence))
        if is_concluding:
            return Rank.CONCLUSION
        if sentence.is_list_entry:
            return Rank.ASSOCIATION
        if sentence.is_definition:
            return None
        return Rank.DESCRIPTION if _WHOLE_PERSON_SUBJECT.search(mention.clause_prefix) else Rank.ASSERTION
    clause = mention.clause_prefix + mention.token + mention.clause_suffix
    if not sentence.is_about_speaker or _GENERAL_TOPIC.search(clause):
        return None
    if stance == Stance.INCIDENTAL:
        return Rank.MENTION
    if is_concluding:
        return Rank.ASSERTION if stance == Stance.UNGOVERNED else Rank.IMPLICATION
    return Rank.ASSOCIATION


def _find_probabilities(sentences: list[Sentence]) -> dict[str, float]:
    """Return the probability of each category, or {} unless at least two categories have one."""
    text = "\n".join(sentence.text for sentence in sentences)
    first_after, first_before = _PROBABILITY_AFTER.search(text), _PROBABILITY_BEFORE.search(text)
    number_leads = first_before and (not first_after or first_before.start() < first_after.start())
    pattern = _PROBABILITY_BEFORE if number_leads else _PROBABILITY_AFTER
    probabilities = {
        CATEGORY_BY_TOKEN[match["token"]]: float(match["number"]) for match in pattern.finditer(text)
    }
    return probabilities if len(probabilities) > 1 else {}


def _find_option_claims(sentences: list[Sentence]) -> Iterator[Claim]:
    """Yield the claims of categories listed as options, with probabilities, ratings or check marks."""
    last_index = len(sentences) - 1
    if probabilities := _find_probabilities(sentences):
        yield Claim(Rank.INDIRECT_CONCLUSION, _get_unique_maximum(probabilities), last_index)
        return
    full_text = "\n".join(sentence.text for sentence in sentences)
    for match in (*_AFFIRMED_QUESTION.finditer(full_text), _ORDERED_OPTIONS.search(full_text)):
        if match:
            yield Claim(Rank.INDIRECT_CONCLUSION, CATEGORY_BY_TOKEN[match[1] or match[2]], last_index)
    ratings: dict[str, float] = {}
    unrated: list[tuple[int, Sentence, str]] = []
    for index, sentence in enumerate(sentences):
        text = sentence.text
        if marks := _find_check_marks(text) or _find_inline_ratings(text):
            ratings |= marks
        elif (opening := _match_opening_mention(text)) and not text.endswith("?"):
            category = CATEGORY_BY_TOKEN[opening[1]]
            levels = _match_ratings(text, opening.end())
            if opening[1] in "NW" and not (sentence.opens_section or index in (0, last_index) or levels):
                continue
            if text.startswith(",", opening.end()) and index and not sentence.opens_section:
                continue  # the subject of a sentence: "M, by definition, ..."
            if levels and not text.startswith(",", opening.end()):
                ratings[category] = levels[-1]
            elif not is_negated_after(text, opening.start(1)):
                unrated.append((index, sentence, category))
    # A single option with a medium rating is a conclusion with its confidence.
    if ratings and max(ratings.values()) >= (_POSITIVE_RATING if len(ratings) + len(unrated) > 1 else 1):
        yield Claim(Rank.CONCLUSION, _get_unique_maximum(ratings), last_index)
    is_single_option = len({category for _, _, category in unrated}) == 1
    for index, sentence, category in unrated:
        if sentence.has_inline_label or sentence.section == Section.ASIDE:
            continue
        if sentence.section in _CONCLUDING_SECTIONS and sentence.opens_section:
            if is_single_option or not sentence.is_list_entry:
                yield Claim(_get_answer_rank(sentence), category, index)
        elif is_single_option and sentence.section in _CONCLUDING_SECTIONS:
            yield Claim(Rank.CONCLUSION, category, index)
        elif is_single_option or (
            len(sentence.text) == 1 and index == last_index and not sentence.is_list_entry
        ):
            yield Claim(Rank.INDIRECT_CONCLUSION, category, index)


def _match_ratings(text: str, index: int) -> list[int]:
    return [level for level, pattern in enumerate(_RATINGS) if pattern.match(text, index)]


def _find_inline_ratings(text: str) -> dict[str, float]:
    """Return the ratings in a sentence that rates at least two categories: "H(高)、M(低)"."""
    ratings: dict[str, float] = {
        CATEGORY_BY_TOKEN[option[0]]: levels[-1]
        for option in re.finditer(rf"{CATEGORY_TOKEN}(?= ?[:(])", text)
        if (levels := _match_ratings(text, option.end()))
    }
    return ratings if len(ratings) > 1 else {}


def _find_check_marks(text: str) -> dict[str, float]:
    """Return the rating of each category with a check mark. The first mark shows which side they are on."""
    first = re.search(r"([✓✗])[ :(]*[HMAPQ]|[HMAPQ][ :(]*[✓✗]|(✗) ?N|^(✓) ?N", text)
    if not first:
        return {}
    mark, token = "(?P<mark>[✓✗])", f"(?P<token>{CATEGORY_TOKEN})"
    pattern = rf"{mark}[ :(]{{0,3}}{token}" if first.lastindex else rf"{token}[ :(]{{0,3}}{mark}"
    return {
        CATEGORY_BY_TOKEN[match["token"]]: len(_RATINGS) * (match["mark"] == CHECKED)
        for match in re.finditer(pattern, text)
    }


def _get_unique_maximum(values: dict[str, float]) -> str | None:
    categories = [category for category, value in values.items() if value == max(values.values())]
    return categories[0] if len(categories) == 1 else None
