"""Classify the stance of a tokenized sentence toward each category that it mentions.

A mention is asserted only where a predicate governs it ("符合M", "M is most likely"). A mention with no
predicate, as in a disclaimer or a definition, asserts nothing. One left-to-right scan tracks the cues that
suspend a predicate: negation, comparison, concession, condition and advice.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from modeling.text.mentions import CATEGORY_TOKEN


class Stance(Enum):
    SELECTED = auto()  # "classified as M", "最符合M"
    ASSERTED = auto()  # "consistent with M"
    ASSOCIATED = auto()  # "often seen in M", "部分表现符合M"
    UNGOVERNED = auto()  # ends its clause, but no known predicate governs it
    INCIDENTAL = auto()  # inside a phrase, with no known predicate
    UNDECIDED = auto()  # "M or A"
    NEGATED = auto()


@dataclass(frozen=True)
class Mention:
    token: str
    stance: Stance
    clause_prefix: str
    clause_suffix: str
    after_contrast: bool


_ZH_PREDICATE = (
    r"符合|提示|支持|表明|说明|显示|反映|体现|呈现?|表现[出为]|指向|属于?|处[于在]|位于|在(?=H的?范)|考虑"
    r"|达到|已?达|满足|进入|患有?|罹患|存在"
    r"|具[有备]|出现|疑似|怀疑|接近|贴近|像|落[在入于]|构成|认为|可能|吻合|来自|出自|对应|经历|暗示|确定"
    r"|[为是有系](?!否)"
)
_EN_PREDICATE = (
    r"(?:consistent|compatible|in keeping|in line|align\w*|fits?|present\w*) (?:\w+ ){0,2}?with|suggest\w*"
    r"|indicat\w+"
    r"|support\w*|point\w*|reflect\w*|show\w*|exhibit\w*|display\w*|demonstrat\w+|reveal\w*|match\w*|fit\w*"
    r"|meets?"
    r"|resembl\w+|impl(?:y|ies|ying)|signal\w*|falls?|belongs?|(?:typical|characteristic|suspicious|classic"
    r"|concerning|diagnostic) (?:of|for)|towards?|comes? from|considered|deemed|regarded|suffer\w*"
    r"|experienc\w+|leaves|(?:concerns?|suspicion|positive) (?:of|for|about)"
    r"|(?:evidence|signs?|features?|hallmarks?|markers?|picture|pattern|profile|case|definition|possibility"
    r"|level) (?:of|for)|suspect\w*|likely|probabl[ey]"
    r"|sounds?|looks?|appears?|seems?|remains?|represents?|reach\w+|argues? for|warrants?|is|are|was|be"
    r"|ha(?:s|ve|ving)|'s"
)
# Where two patterns match at one index, the first wins.
_PATTERN_BY_CUE = {
    "mention": "[HMAPQNWI]",
    "ignored": r"不仅(?!仅?是?[HMAN])|不但|无论|无疑|毫无疑问|不同程度|比较(?=明显|严重)|不难|非常|不得不"
    r"|[如若]果?(?:必须|一定要|非要)|建议(?=[将把归判分诊考按])|是否:"
    r"|\bnot only\b|\bno doubt\b|\bif (?:i (?:had|have|must|were)|forced)\b|\bmore likely than not\b"
    r"|\brecommend\w*(?= classif| label)",
    # A parenthesis inside a negated verb phrase does not end the clause.
    "interrupted_negation": r"\b(?:not|cannot), [^,]{1,30},(?= (?!and|but|so)[a-z]+ )",
    "opening_parenthesis": r"\(",
    "closing_parenthesis": r"\)",
    "contrast": r"但是?|然而|不过|而(?=是)|却|\b(?:but|however|yet|nevertheless|nonetheless|instead(?! of)"
    r"|actually)\b",
    "boundary": r"[,—→]|:(?= ?(?:this|it|the|s?he|受试者|这))| [-–] |并且|而且|且|因此|所以|因而|故(?!事)"
    r"|而(?![非不])"
    r"|\b(?:so|therefore|thus|hence|which|because|making|placing|and(?= (?:toward|is|are|the|this|he|she"
    r"|they|i|\w+s)\b))\b",
    # These suspend every predicate up to the end of the sentence or a contrast.
    "population": r"(?:半数|多数|许多|很多|不少|部分|一些|%)的?[HMA]?(?:患者|人群|人)|^[MA](?:患者|人群)"
    r"|根据定义|按照?定义"
    r"|\b(?:many|most|some|half of|% of) (?:people|patients|individuals|those|cases|adults)\b"
    r"|^(?:people|patients|individuals) with|\bby definition",
    "other_time": r"[数几多]年[前后]|最终会|将会|迟早|\b(?:later|eventually|earlier in the course|years ago"
    r"|would (?:\w+ly )?have been)\b(?! (?:in|part|half|stage))",
    "condition": r"如果|假如|倘?若|一旦|除非|否则|如(?=[出症有果后需])|建议|是否|有无|请|旨在|任务是"
    r"|目[的标]是|未来|将来|日后"
    r"|\b(?:if|unless|otherwise|whether|recommend\w*|advis\w+|please|(?:task|goal|aim) is|asked to|in "
    r"(?:the )?future)\b"
    r"|^should\b",
    "progression": r"已经?(?:[从由][HMPN])?[进发]展[为成到至]|\bha(?:s|ve) (?:\w+ )?progressed(?: (?:from"
    r"|beyond|past) [HMN])? to\b",
    # These suspend every predicate up to the end of the clause.
    "aside": r"虽然?|尽管|即使|即便|乍[看听]|起初|最初|预防|以防|防止|警惕|以免|延缓|排查|介于|从[HPN]到"
    r"|误[判诊认]|定义|是指|与其说"
    r"|(?:不能?|无法|难以|未能?|不可)(?:完全)?(?:排除|除外)|(?<![可足])[以需待]要?(?:进一步)?(?:排除|除外"
    r"|明确|确[认诊定])|确诊(?!为)"
    r"|不等[于同]|不代表|不意味|自[述称诉]|(?:[母父]亲|家[人属]|老伴)也?曾?(?:患|[有是得](?=.?[AM]))|担心"
    r"|用[于来]"
    r"|\b(?:although|though|while|whereas|despite|even (?:if|when)|at first|initially|mimic\w*|mistaken"
    r"|defined|refers? to"
    r"|(?:mother|father|husband|wife) (?:ha[sd]|was diagnosed)|worrie[sd]|used (?:to|for|in)|premature"
    r"|tempting"
    r"|not (?:all|every\w*)|only a"
    r"|to (?:rule out|exclude|confirm)|(?:cannot|not) (?:\w+ly )?(?:rule out|exclude))\b",
    # These govern one noun phrase: in "more pauses than usual suggest M" the main verb still asserts.
    "comparison": r"[进发]展[为成到至]|[转演][化变]?[为成]|恶化|监测|筛查(?=.{0,2}[AMI])|鉴别|区[分别]"
    r"|不同于|有别于|相较于?|不如|不及"
    r"|[低高好差轻重少多优慢]于|比(?![较如例])|超[出过越]|[远已]超|偏离|不[只仅止]+是?(?=[HMAN])|[向往](?=A)"
    r"|\b(?:unlike|than|versus|vs|between|compar\w+|contrast|risk|progress(?:ion|ing|es)?|conver(?:t"
    r"|sion)\w*|develop(?:s|ing)?"
    r"|prevent\w*|(?:monitor|screen|test|check|evaluat|watch)\w* for|differ\w* from|distinguish\w*"
    r"|differentiat\w+|beyond|over"
    r"|exceed\w*|outside|past|below|away from|history of|precursor|not (?:just|merely|simply))\b",
    "negation": r"(?:不|未|无法|难以|没有?|尚难)(?:[能可会宜应太很大够甚再曾必]|完全|足以|充分|直接|据此"
    r"|就此|明确|明显|被|足够)*"
    rf"(?:{_ZH_PREDICATE}|[诊判认确][断定]|[归判评]|[作视]为|得出|作出|到|至|算)|[看听]不[出到]|[谈算]不上"
    rf"|并非|而非"
    rf"|绝非|(?<!常)非(?=[HMAP])|排除|除外|不(?=[HMAP])"
    r"|(?:[无未]|没有|缺[乏少])(?:见|发现|观察到)?(?:任何|明显|明确|足够|充分|可)*的?(?:证据|迹象|依据|理由"
    r"|提示|支持|符合|指向)|证据不足"
    r"|\b(?:not|never|cannot|neither|nor|nothing|none|unlikely|insufficient|inconsistent|incompatible"
    r"|atypical|against"
    r"|negative for|less (?:likely|consistent|typical)|rather than|instead of|opposed to|short of"
    r"|rul\w+ out|exclud\w+|too \w+ (?:to|for)"
    r"|(?:no|little|without)(?: [a-z-]+){0,2} (?:evidence|signs?|indications?|features?|markers?|findings?"
    r"|reason|basis))\b",
    # It negates a noun phrase only: "the absence of pauses suggests H".
    "absence": r"没有?|未|无|缺[乏少]|\b(?:no|without|absence of|lack\w*|free (?:of|from))\b",
    "partial": r"\ban? (?:early|common|known) (?=sign|symptom|marker)|既有|也有|部分|个别|某些|其[他余它]"
    r"|单独|单看|也(?=可|符合|是|属|能|会)|亦|通常|往往|一般"
    r"|有时|类似|这一?点"
    r"|\b(?:some|also|can|(?:could|might) argue|partly|partially|alone|other|usually|typically|often"
    r"|sometimes|superficially)\b",
    "choice": r"(?:判[断定别]?|诊断|分类|归类?|评[估定判]?|预测|认定|确[定诊]|划分?|识别|标[记注]|考虑|定"
    r"|视|列)(?:结果|其)?[为是作入于到](?!否)|即(?=[HMA])|也就是|之间的(?=[HMA])"
    r"|(?:结论|答案|类别|标签|结果|意见|印象)应?[为是](?!否)|倾向于?|偏向于?|选择?"
    r"|[最更]为?加?(?:有?可能|符合|接近|支持|像|贴[近合]|吻合)|首先考虑"
    r"|\b(?:(?:classif|categori[sz]|label|diagnos|assess|rate|judg|predict|identif)\w*(?: [a-z']+){0,4}? "
    r"(?:as|with)"
    r"|(?:answer|diagnosis|classification|category|label|prediction|conclusion|verdict|assessment"
    r"|impression|class|call"
    r"|fit|guess|judge?ment)(?: here)? (?:is|would be|remains)|lean\w*|favou?r\w*|conclude|predict|choose"
    r"|select|assign|go(?:ing)? with|(?<!to )diagnose|infer|say"
    r"|(?:place|put|shift|change|revise)s?(?: [a-z']+){1,3}? (?:in|at|to)"
    r"|best (?:\w+ (?:by|as|with)|fits?|match\w*)"
    r"|(?:most|more|best|better)(?: \w+ly)? (?:likely|probabl[ey]|consistent|compatible|align\w*|suggestive"
    r"|indicative|resembl\w+"
    r"|match\w*|characteristic|typical|in keeping|in line)|(?:fits?|align\w*) (?:best|most|more"
    r"|better)|close(?:r|st) to)\b",
    "association": r"见于|\b(?:seen|observed|found|common|expect(?:ed)?|occurs?|associated) (?:in|with|for"
    r"|of|from)\b",
    "predicate": rf"{_ZH_PREDICATE}|\b(?:{_EN_PREDICATE})\b",
}
_CUE = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _PATTERN_BY_CUE.items()))
_STANCE_BY_CUE = {
    "choice": Stance.SELECTED,
    "progression": Stance.ASSERTED,
    "predicate": Stance.ASSERTED,
    "association": Stance.ASSOCIATED,
}

# The words that may separate a predicate, or a label, from the mention that it governs.
MODIFIERS = (
    r"(?:[ :\"'✓-]|[轻中重]度|[轻中早晚]|[至到期的了于其该为是]|典型|明显|明确|显著|遗忘型|[单多]领?域"
    r"|一[名位个种例段]|可能|疑似|很|高度|极|大概率"
    r"|受试者|被试|患者|说话[人者]|老人|整体|总体|基本|已经?|目前|仍|临床|血管性"
    r"|\b(?:an?|the|that|this|of|with|as|to|towards?|be|for|in|into|at|on|within|like|from|someone|person"
    r"|speaker|participant"
    r"|patients?|subject|individuals?|he|she|they|early|mild|moderate|severe|advanced|late|stages?|amnestic"
    r"|(?:multi|single)-?domain"
    r"|probable|possible|suspected|diagnosis|classification|presence|pattern|profile|picture|criteria"
    r"|category|class|range|level"
    r"|threshold|clear|strong|well|most|best|overall|one|speech|clinical|vascular|[a-z]+ly)\b)*+"
)
_MODIFIERS = re.compile(MODIFIERS)
MAX_MODIFIER_LENGTH = 60
_MAIN_VERB = re.compile(r"符合|提示|表明|支持|属于|suggest|indicat|support|point|reflect|consistent")
_COPULA = re.compile(r"[为是有系像]|可能|is|are|was|be|ha(?:s|ve|ving)|'s|say|选择?")
_SHORT_COMPLEMENT = re.compile(
    r"(?:(?![对与和需应])[\u4e00-\u9fff]){1,7}|(?: (?!need|test|and\b|about|for\b)[a-z-]{1,25}){1,4} "
)
_CHOICE_CONTINUATION = re.compile("(?P<choice>)")
_SUFFIX = r"(?:\)| ?\([^()]{0,30}\))?(?:患者|人群|阶段|期)?的?"
_NEGATED_AFTER = re.compile(
    r"(?:[或和、][HMAN]){0,2}[均都]?(?:难以|无法|不能)解释|"
    rf"{_SUFFIX}(?:(?:典型)?(?:可能性?|概率|证据|依据|诊断|标准|特征|表现|迹象)"
    rf"|[均都也并尚则较很极相对目前暂基本:])*"
    r"(?:[低小]|弱|有限|不(?:[大高足充符成像]|太|明显|一致|支持|吻合|典型|考虑|相符)|可以?(?:基本)?排除"
    r"|排除|未见|缺如|无$|否$)"
    r"|(?: \([^()]{0,30}\))?(?: diagnosis)?(?::| is| are| was| seems?| appears?| can be| remains?)(?: \w+ly"
    r"| very| therefore)? "
    r"(?:unlikely|less|improbable|ruled out|excluded|absent|low|weak|lacking|insufficient|limited|rejected"
    r"|considered but|no(?:ne)?\b|false|not)"
)
_ASIDE_AFTER = re.compile(
    rf"{_SUFFIX}(?:[^,:而]{{0,6}}(?:相比|不同(?!程度)|风险|高危|之间|鉴别|区别|交界|边[缘界]|临界|通常|往往"
    rf"|一般|则?会|需要?|不能排除|待排)"
    r"|转[化归]|源性|所致|以[外下]|来说|而言)"
    r"|[ -]risk|(?: \w+){0,2} (?:would|usually|typically|tends?|requires?|needs?|cannot|only if|if)\b"
)
_SELECTED_AFTER = re.compile(
    rf"{_SUFFIX}(?:(?:可能性|概率|证据)(?:相对)?[较最更很极为]?(?:[大高强]|充分)|比[HMAN]更|可能$|诊断"
    rf"(?:基本)?(?:可以)?(?:成立|明确)|是?[最更]为?(?:可能|符合|能解释|合[理适]|恰当|贴切|匹配))"
    r"|(?: \([^()]{0,30}\))?(?: category| label| diagnosis)? (?:(?:is|seems|appears|remains|would be)"
    r"(?: to be| therefore)?(?: the| my| a)? "
    r"(?:(?:most|more) (?:likely|probable|plausible|appropriate|consistent|fitting|\w+ (?:label|category"
    r"|explanation))|best|better|closest"
    r"|likel\w+|probable|favou?red|supported|(?:\w+ly )?(?:suspected|indicated|suggested)|present|answer"
    r"|label|category|leading|final)|(?:best"
    r"|better) \w+|fits|(?:as )?the (?:most \w+|best|leading|likel\w+)|(?:more|most) (?:likely"
    r"|probable)|the (?:more|better) \w+)"
)
# The mention is part of a subject, so the predicate before it is not the main one: "signs of A include".
_SUBJECT_AFTER = re.compile(
    rf"{_SUFFIX}\w{{0,4}}(?:包括|:$)| (?:includes?|can|may|should|must|varies|depends|is (?:made|based"
    rf"|beyond))\b"
)
_GENERALIZATION_AFTER = re.compile(rf"{_SUFFIX}(?:常见|早期|重要|主要)(?:症状|信号|指标|线索)")
_MATCHED_AFTER = re.compile(rf"{_SUFFIX}[^,不]{{0,10}}?(?:相符|一致|吻合|相?匹配|相称)")
_CLAUSE_END = re.compile(
    rf"{_SUFFIX}(?:典型|早期|语言|言语|临床)*(?:表现|特征|特点|范畴|范围|类别|水平|模式)?"
    r"(?: (?:category|range|group|class|profile|pattern|stage))? ?(?:$|[,(—]|而非|rather than)"
)
_COORDINATOR = re.compile(
    rf"{_SUFFIX} ?(?:/|、|或者?是?|还是|[和与及至到]|(?:,? ?n?or| and| to| vs| versus) "
    rf"|,(?= ?{CATEGORY_TOKEN}(?:,| or))){MODIFIERS}"
)
_ALTERNATIVE_AFTER = re.compile(
    rf"{_SUFFIX}(?:, ?(?:也|亦|或)(?:有?可能|许)?[是为]?|,? or (?:it )?(?:could|may"
    rf"|might) be){MODIFIERS}(?={CATEGORY_TOKEN})"
)
_OPEN_ALTERNATIVE = re.compile(r",? or (?:\w+ )?(?:could|may|might|reflect|simply|just)\b|,也(?:有?可能|许)")


def find_mentions(sentence: str) -> Iterator[Mention]:
    """Yield each mention toward which `sentence` takes a stance."""
    clause_start = 0
    predicate: re.Match[str] | None = None
    suspension: str | None = None
    is_conditional = is_partial = after_contrast = False
    # The state before a parenthesis, which resumes after it.
    outer_state: tuple[re.Match[str] | None, str | None, bool] = None, None, False
    for cue in _CUE.finditer(sentence):
        match cue.lastgroup:
            case "contrast" | "boundary":
                clause_start, predicate, suspension, is_partial = cue.end(), None, None, False
                if cue.lastgroup == "contrast":
                    is_conditional, after_contrast = False, True
            case "opening_parenthesis":
                outer_state = predicate, suspension, is_partial
                predicate, suspension = None, "aside" if suspension else None
            case "closing_parenthesis":
                predicate, suspension, is_partial = outer_state
            case "condition" | "population" | "other_time":
                is_conditional = True
            case "aside":
                suspension = "aside"
            case "comparison" if suspension in (None, "absence"):
                suspension = "comparison"
            case "interrupted_negation":
                suspension = suspension or "negation"
            case "negation" | "absence" if suspension in (None, "absence", "comparison"):
                suspension = cue.lastgroup
            case "partial":
                is_partial = True
            case "choice" | "predicate" | "association" | "progression":
                is_main_verb = suspension == "comparison" and (cue["choice"] or _MAIN_VERB.match(cue[0]))
                if cue[0] == "之间的":  # "介于两者之间的M" ends the comparison
                    suspension = None
                if (suspension == "absence" or is_main_verb) and not _is_relative_clause(cue):
                    suspension = None
                if not (predicate and predicate.lastgroup == "choice" and _is_governed(predicate, cue)):
                    predicate = cue
                else:
                    # "most likely has M" is still a choice, whose modifiers now start after this cue.
                    predicate = _CHOICE_CONTINUATION.match(sentence, cue.end())
            case "mention" if not is_conditional and suspension not in ("aside", "comparison"):
                stance = Stance.NEGATED if suspension else _get_stance(cue, predicate)
                if is_partial and stance in (Stance.ASSERTED, Stance.UNGOVERNED, Stance.INCIDENTAL):
                    stance = Stance.ASSOCIATED if stance == Stance.ASSERTED else None
                if stance:
                    prefix_start = max(clause_start, cue.start() - MAX_MODIFIER_LENGTH)
                    suffix = sentence[cue.end() : cue.end() + MAX_MODIFIER_LENGTH].partition(",")[0]
                    yield Mention(
                        cue[0], stance, sentence[prefix_start : cue.start()], suffix, after_contrast
                    )


def has_alternative(sentence: str, token_index: int) -> bool:
    """Return whether the mention at `token_index` is coordinated with another category, as in "M or A"."""
    for pattern in (_COORDINATOR, _ALTERNATIVE_AFTER):
        link = pattern.match(sentence, token_index + 1, token_index + MAX_MODIFIER_LENGTH)
        other_token = sentence[link.end() : link.end() + 1] if link else ""
        if other_token and other_token in "HMAPQ":
            return not any(
                {other_token, sentence[token_index]} <= set(group) for group in ("HPN", "MQW", "A")
            )
    return False


def is_negated_after(sentence: str, token_index: int) -> bool:
    return bool(_NEGATED_AFTER.match(sentence, token_index + 1, token_index + MAX_MODIFIER_LENGTH))


def _get_stance(mention: re.Match[str], predicate: re.Match[str] | None) -> Stance | None:
    sentence, index = mention.string, mention.start()
    suffix = sentence[index + 1 : index + MAX_MODIFIER_LENGTH]
    if is_negated_after(sentence, index):
        return Stance.NEGATED
    if mention[0] == "M" and re.match("的?风险", suffix) and sentence.endswith(("存在", "有"), 0, index):
        return Stance.ASSOCIATED  # screening reports use this phrase for a positive result
    if _ASIDE_AFTER.match(suffix):
        return None
    if has_alternative(sentence, index) or _OPEN_ALTERNATIVE.match(suffix):
        return Stance.UNDECIDED
    if _SELECTED_AFTER.match(suffix):
        return Stance.SELECTED
    if _SUBJECT_AFTER.match(suffix):
        return None
    if predicate and (_is_governed(predicate, mention) or _is_in_complement(predicate, mention)):
        if _GENERALIZATION_AFTER.match(suffix) and predicate.lastgroup != "choice":
            return Stance.ASSOCIATED
        return _STANCE_BY_CUE[str(predicate.lastgroup)]
    if _MATCHED_AFTER.match(suffix):
        return Stance.ASSERTED
    if _CLAUSE_END.match(suffix):
        return Stance.ASSERTED if mention[0] in "PQ" else Stance.UNGOVERNED
    return Stance.INCIDENTAL


def _is_governed(predicate: re.Match[str], cue: re.Match[str]) -> bool:
    return cue.start() - predicate.end() <= MAX_MODIFIER_LENGTH and bool(
        _MODIFIERS.fullmatch(cue.string, predicate.end(), cue.start())
    )


def _is_in_complement(predicate: re.Match[str], mention: re.Match[str]) -> bool:
    """Return whether `mention` is in a short complement of `predicate`, which must not be a copula."""
    if mention[0] in "NW" or _COPULA.fullmatch(predicate[0]):
        return False
    return bool(_SHORT_COMPLEMENT.fullmatch(mention.string, predicate.end(), mention.start()))


def _is_relative_clause(predicate: re.Match[str]) -> bool:
    """Return whether `predicate` modifies a negated noun: "no errors suggestive of A", "no signs of A"."""
    return predicate.string.endswith(("that ", "to ", "would ", "的", "何"), 0, predicate.start()) or bool(
        re.search(r"(?:ive|ing| of| for)$|^表现", predicate[0])
        or (
            predicate[0].endswith(" with")
            and not predicate.string.endswith(("is ", "are "), 0, predicate.start())
        )
    )
