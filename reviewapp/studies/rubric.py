"""The paper's two criteria. The paper does not describe the score levels, so this project wrote them."""

DEFAULT_CRITERIA = (
    {
        "key": "relevance",
        "name": "临床相关性",
        "name_en": "Clinical relevance",
        "rubric": "解释是否指出了与认知功能相关的言语或语言特征，并以此支持它给出的类别？\n"
        "无关：没有提到任何与认知功能相关的特征\n"
        "较差：多为泛泛之谈，仅个别内容相关\n"
        "一般：指出了部分相关特征，但有明显遗漏或无关内容\n"
        "较好：指出了主要的相关特征，仅有少量遗漏\n"
        "很好：关键特征完整，与所给类别的联系清楚",
        "rubric_en": "Does it name features of speech or language that bear on cognition, in support of "
        "the category that it states?\n"
        "Irrelevant: names no feature that bears on cognition\n"
        "Poor: mostly generalities, with the odd relevant point\n"
        "Fair: some relevant features, with clear gaps or digressions\n"
        "Good: the main relevant features, with small gaps\n"
        "Very good: all key features, clearly tied to the stated category",
    },
    {
        "key": "faithfulness",
        "name": "证据忠实度",
        "name_en": "Evidence faithfulness",
        "rubric": "解释中的陈述是否有录音为证？无依据或虚构的内容越多，分数越低。\n"
        "不符：主要内容是虚构的，或与录音矛盾\n"
        "较差：多数陈述在录音中找不到依据\n"
        "一般：部分陈述有依据，但至少一处重要陈述没有\n"
        "较好：重要陈述都有依据，仅细节有出入\n"
        "很好：所有陈述都能在录音中得到证实",
        "rubric_en": "Does the recording support what it says? The more that is unsupported or invented, "
        "the lower the score.\n"
        "Unfaithful: mostly invented, or contradicted by the recording\n"
        "Poor: most statements have no support in the recording\n"
        "Fair: partly supported, but at least one important statement is not\n"
        "Good: every important statement is supported; details differ\n"
        "Very good: the recording bears out every statement",
    },
)
