"""Replace each mention of a category in normalized text with a one-letter token.

Normalized text is lower case, so the upper-case tokens cannot collide with it:

    H, M, A  a name of HC, MCI or AD
    P, Q     a complete statement of HC or MCI ("cognition is intact"), which needs no verb before it
    N, W     a word that means HC or MCI only when it describes the whole person ("normal", "mild impairment")
    I        cognitive impairment of no stated severity; its negation implies HC
"""

import re

CATEGORY_BY_TOKEN = {"H": "HC", "P": "HC", "N": "HC", "M": "MCI", "Q": "MCI", "W": "MCI", "A": "AD"}
CATEGORY_TOKEN = "[HMAPQNW]"

_ZH_COGNITION = r"(?:神经)?认知(?:[和与及、](?:语言|言语))?(?:功能|能力|状态|状况|水平|表现)?(?:方面|上)?的?"
_ZH_DEFICIT = r"(?:障碍|损害|损伤|受损|下降|减退|衰退|退化|缺损|缺陷|异常)症?"
_ZH_AD = (
    r"(?:阿尔?[茨兹滋]海?[默莫]氏?[病症]?|(?:老年[性期]?)?(?:痴呆|失智)(?:症(?!状))?|认知症|脑退化症"
    r"|(?<![a-z])ad(?![a-z]))"
)
_ZH_ADVERBS = (
    r"(?:整体|总体|基本|大致|大体|完全|目前|仍然?|依然|尚|均|都|[应很]|可能|保持|维持|相对|较为?|处[于在]"
    r"|属于?|[为是在:])"
)
_EN_DEFICIT = r"(?:impair(?:ments?|ed)|decline|disorders?|deficits?|dysfunction|deterioration|difficulties)"
_EN_COGNITION = (
    r"cogniti(?:on|ve(?:-linguistic)? (?:function\w*|status|abilit\w+|performance|profile|state|health))"
)
_EN_COPULA = r"(?::| (?:is|are|appears?|seems?|remains?|looks?|falls?))(?: to be)?(?: \w+ly| overall| well)?"
_EN_AD = r"(?:alzheimer(?:'?s)?(?:[ -](?:disease|type))?|dementia|(?:probable|possible)?ad)"

# Where two patterns match at one index, the first wins. X is a phrase that only contains a name,
# and R is a complete statement of AD.
_PATTERN_BY_TOKEN = {
    "X": rf"{_ZH_AD}(?:的?(?:早期)?(?:评定|量表|筛查(?!结果|阳性)|门诊|专科|家族史|病理|相关?的?生物|生物"
    rf"|标志物|协会|研究|药物))"
    rf"|\b{_EN_AD}[ -]?(?:rating|screen\w*|clinic\b|specialist|work-?up|biomarkers?|association|bank|research"
    r"|detection|pathology)|\bad(?: hoc|-?lib|-?8)|\bpreclinical \w+|\b(?:below|sub|above)[- ]normal"
    r"|主观认知\w{2,4}|\bsubjective cognitive \w+|\b(?:executive|motor|inhibitory|cognitive"
    r"|attentional) control",
    "M": rf"(?:轻[度微]|早期|轻型)的?(?:遗忘型)?{_ZH_COGNITION}{_ZH_DEFICIT}|{_ZH_AD}的?(?:前驱期|前期)"
    rf"|前驱期{_ZH_AD}"
    rf"|非痴呆[型性]?{_ZH_COGNITION}{_ZH_DEFICIT}|{_ZH_COGNITION}{_ZH_DEFICIT}的?(?:早期|轻度)阶段"
    rf"|轻度知能障碍"
    r"|(?<![a-z])(?:n?a-?|[el])?mci(?![a-z])"
    rf"|\b(?:mild(?:ly)?|minor|slight|early(?:[- ]stage)?)(?: degree of| amnestic)?[ -](?:neuro)?cognitive"
    rf"(?:ly)?"
    rf"[ -]{_EN_DEFICIT}|\bmildly impaired {_EN_COGNITION}|\bprodromal {_EN_AD}\b|\bpre-?dementia"
    r"|\bcognitive impairment,? no dementia",
    "Q": rf"{_ZH_COGNITION}(?:可能|已经?|存在|出现了?|[有呈为:]){{0,3}}(?:轻[度微]的?|略有){_ZH_DEFICIT}"
    rf"|\b{_EN_COGNITION}{_EN_COPULA} (?:mildly|slightly) (?:impaired|reduced)",
    "P": rf"{_ZH_COGNITION}{_ZH_ADVERBS}{{0,4}}(?:(?:同龄人?|该?年龄段?)的?)?(?:正常(?:老化)?|健康|完好"
    rf"|良好|完整|健全"
    rf"|(?:[未无]|没有)(?:见|发现|出现)?(?:明显|显著)?的?{_ZH_DEFICIT})(?:的?(?:范围|水平)之?内?)?"
    rf"|\b{_EN_COGNITION}{_EN_COPULA} (?:normal|intact|preserved|unimpaired|healthy|age-appropriate"
    r"|(?:with)?in (?:the )?normal (?:limits|range))",
    "R": rf"{_ZH_COGNITION}(?:已经?|存在|出现了?|[有呈为:]){{0,3}}(?:严重|重度|中度)的?{_ZH_DEFICIT}"
    rf"|\b{_EN_COGNITION}{_EN_COPULA} severely impaired",
    "A": rf"{_ZH_AD}(?:水平|程度|级别)的?(?:{_ZH_COGNITION})?{_ZH_DEFICIT}"
    rf"|(?:中至?重度|中度|重度|严重)的?{_ZH_COGNITION}{_ZH_DEFICIT}"
    rf"|\bdementia[- ]level(?: cognitive)? impairment|\b{_EN_AD}(?![a-z])|\bdemented|{_ZH_AD}"
    rf"|\b(?:major|severe|moderate(?:[- ]to[- ]severe)?) (?:neuro)?cognitive {_EN_DEFICIT}",
    "H": r"\bage?ing normally|"
    rf"(?<![不非])(?:正常|健康|良好)的?(?:{_ZH_COGNITION}(?:老化|衰老)?|老龄?化|衰老|对照组?|控制组"
    rf"|老年?人群?|人群?|长者|个体|受试者"
    r"|成年?人|组|增龄|年龄相关)|生理性(?:老化|衰老)|对照组|(?<![a-z])[hn]c(?![a-z])"
    r"|\bcognitively[ -](?:normal|healthy|intact|unimpaired|typical)(?: controls?)?"
    rf"|\b(?:normal|intact|preserved|healthy|typical|unimpaired)(?:,? age-\w+)?[ -](?:"
    rf"(?:cognitive )?age?ing|{_EN_COGNITION}"
    r"|controls?|(?:older|elderly)(?: adults?)?|adults?|individuals?|speakers?|person"
    r"|age-related \w+)\b|\bcontrol group",
    "I": rf"{_ZH_COGNITION}{_ZH_DEFICIT}|认知问题|\b(?:neuro)?cognitive(?:ly|-linguistic)? (?:{_EN_DEFICIT}"
    rf"|problems?|concerns?)",
    "W": r"轻度(?:受损|损害|障碍)|\bmild(?:ly)? impair\w+",
    "N": r"(?<![不非])(?:正常|健康)(?:的?(?:范围|水平|范畴)之?内?)?"
    r"|(?<![并而除])非(?:ad|痴呆|阿尔茨海默[病症]?)(?![a-z])"
    rf"|\bnon[- ]?(?:{_EN_AD}|demented)(?![a-z])|(?:未见|无)(?:明显)?异常"
    r"|(?<![a-z])(?:(?:within (?:the )?)?normal(?: limits| range)?|healthy|controls?|c[nu]|unimpaired"
    r"|not impaired|no (?:(?:evidence|signs?) of )?impairment)(?![a-z])",
}
_MENTION = re.compile("|".join(f"(?P<{token}>{pattern})" for token, pattern in _PATTERN_BY_TOKEN.items()))
_REWRITES = {"X": "x", "R": "为A"}
_MODIFIERS = r"(?:(?:probable|possible|likely|early|mild|underlying|suspected)[ -]){0,2}"
# Several mentions that form one name: "MCI due to AD", "轻度认知障碍(MCI)", "Alzheimer's dementia".
_COMPOUND_REPLACEMENTS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"A(?: ?\(A\)|[型性]? ?A|(?:所致|导致|引起|源性)的?A| (?:due to|of the) A| ?/ ?A)+", "A"),
        (r"[MQW](?: ?\(M(?:, ?M)?\)| ?/ ?M| M)+", "M"),
        (r"P(?: ?\([HPN](?: ?[,/] ?[HN])?\)| ?/ ?[HPN])+", "P"),
        (r"[HN](?: ?\([HPN](?: ?[,/] ?[HN])?\)| ?/ ?[HPN]| ?[HP])+|P ?H", "H"),
        (r"H (?:older |elderly )?(?:adults?|individuals?|speakers?|person)", "H"),
        (r"N(?= (?:group|category|class)\b|一?类)", "H"),
        (r"P的?(?:老年?人群?|长者|个体|受试者|人群?|[者组])", "H"),
        (r"A(?:源性|所致|相关|导致|引起)的?I|I (?:due|secondary) to A", "A"),
        (r"A(?:源性|所致|相关|导致|引起|型|-related |-type )的?M", "M"),
        (rf"M,? \(?(?:\w+ly )?(?:due|secondary|attributable) to {_MODIFIERS}A\)?", "M"),
        (r"I ?\(M\)|I ?\((?:轻度|mild)\)", "M"),
    )
]
_QUOTATION = re.compile(r'“[^“”]{1,200}”|"[^"]{1,200}"|「[^「」]{1,200}」|‘[^‘’]{1,200}’')
_QUOTED_NAME = re.compile(
    rf"(?!.*我).[\u4e00-\u9fff]{{0,4}}{CATEGORY_TOKEN}(?: ?\([^()]*\))?\w{{0,3}}[.,。]?."
)


def tokenize_mentions(line: str) -> str:
    """Return `line` with tokens for mentions. Quotations are the speaker's words and become "x"."""
    line = _MENTION.sub(lambda mention: _REWRITES.get(name := str(mention.lastgroup), name), line)
    line = _QUOTATION.sub(lambda quote: quote[0][1:-1] if _QUOTED_NAME.fullmatch(quote[0]) else "x", line)
    line = re.sub(rf"'({CATEGORY_TOKEN})'", r"\1", line)
    for pattern, replacement in _COMPOUND_REPLACEMENTS:
        line = pattern.sub(replacement, line)
    return line
