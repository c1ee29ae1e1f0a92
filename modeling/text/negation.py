"""Detect whether a phrase is negated in its clause."""

import re

# The maximum distance, in characters, from a cue to the phrase that it negates.
NEGATION_WINDOW = 120
# The scope of a negation or an inability ends at the next cue. At one index, the first pattern wins.
NEGATION_CUE = re.compile(
    # Words that contain a negation but negate nothing.
    r"(?P<pseudo_negation>无(?:论|关|意|效|序|误|力|伦次|奈|数)|未来|[淹埋出沉]没|没关(?!注)|不仅|不但|有无"
    r"|有没有"
    r"|\bnot (?:only|just)\b|\bno (?:doubt|matter|more than|less than)\b|\b(?:a|very|only) few words\b"
    r"|\ba few\b)"
    # A double negation, or a conjunction that starts a new phrase.
    r"|(?P<terminator>(?:不能|无法|难以|未能?|不可?)(?:完全)?(?:排除|除外)|(?:并非|不是)(?:完全)?(?:没有"
    r"|无)|不无"
    r"|并且|而且|且|而(?!非)|同时|伴有|导致|因此|所以|故(?!事)|仅|只有|只是|只能|只说|:"
    r"|(?<!证据|迹象|表现|特征|足以)(?<![不未])(?:提示|表明|说明|反映|符合|属于)"
    r"|\b(?:not|cannot)(?: be)?(?: \w+ly)? (?:ruled? out|excluded?)\b|\bnot without\b"
    r"|\b(?:because|which|so|yet|only|therefore|thus|suggesting|indicating|reflecting)\b"
    r"|\band (?:the|he|she|they|his|her|is|are|was|were|has|had|shows?|often|frequent\w*|some|many)\b"
    r"|\band (?:\w+ly )?(?:indicates?|suggests?|points?|supports?)\b"
    r"|(?<!consistent )(?<!compatible )(?<!associated )(?<!problems )(?<!difficulty )(?<!struggle )\bwith\b)"
    r"|(?P<inability>无法|不能|未能|没能|难以"
    r"|\b(?:unable to|cannot|could not|fail(?:s|ed|ure)? to|no longer)\b)"
    r"|(?P<negation>没有?|未|无|缺乏|缺少|否认|排除|并非|而非|很少|极少|鲜有|遗漏|忽略"
    r"|不(?:太|大|完全)?(?:存在|伴有?|具[有备]|符合?|支持|是|属于|考虑|提示|像|足以|构成|满足|认为|会|再"
    r"|使?用|需要?|依赖)"
    r"|\b(?:no|not|never|without|neither|nor|none|few|rarely|hardly|seldom|lack(?:s|ed|ing)?|den(?:y|ies|ied)"
    r"|absence of|free (?:of|from)|rul(?:e|es|ed|ing) out|omit(?:s|ted)?|inconsistent with"
    r"|(?<!a )little (?:sign|evidence))\b)"
)
_NEGATING_PREFIX = re.compile(
    r"(?:不|欠|(?<![并而])非(?!常)|\bnon-?)(?:太|够|很|甚|大|算|怎么|十分|完全|那么)?$"
)
_NEGATING_SUFFIX = re.compile(
    # It applies to a whole list only if it cannot apply to the last item alone, as 细节较少 does.
    r"(?:(?:[、和或及与]\w{1,6}){1,4}(?=[均都]|不明显))?(?:\(\w+\))?的?(?:现象|情况|表现|症状|次数|问题)?"
    r"[均都也并亦则尚:]*(?:不太?(?:明显|显著|突出|多|存在|常见|频繁|成立)|[很极较]少|[少罕]见"
    r"|(?:未(?:见|出现|发现|观察到)|没有|无|少|阴性|可以?排除)$)"
    r"|(?:\(\w+\))?的?(?:可能性?|证据|依据)[均都也并尚较很极]*(?:[低小]|不[大高足充])"
    r"|(?:(?:、|、? and|、? or)(?: [\w-]+){1,3}){0,4}(?: \(\w+\))?"
    r"(?::| is| are| was| were| seems?| can be)(?: \w+ly)? "
    r"(?:absent|none|rare|minimal|unlikely|less likely|ruled out|excluded|not(?: \w+ly)? "
    r"(?:observed|present|noted|evident|apparent|seen|found|detected|heard|prominent|obvious|supported"
    r"|likely))"
)


def is_negated(clause: str, start: int, end: int, *, include_inability: bool = True) -> bool:
    """Return whether `clause[start:end]` is negated.

    With `include_inability`, an inability negates too. Set it for an action ("无法连贯叙述"), but not for
    a sign ("无法避免重复").
    """
    negated = False
    for cue in NEGATION_CUE.finditer(clause, max(0, start - NEGATION_WINDOW), end + 20):
        if cue.end() > start:
            break
        if cue.lastgroup != "pseudo_negation":
            negated = cue.lastgroup == "negation" or (cue.lastgroup == "inability" and include_inability)
    negated |= bool(_NEGATING_SUFFIX.match(clause, end))
    return negated != bool(_NEGATING_PREFIX.search(clause, max(0, start - 8), start))
