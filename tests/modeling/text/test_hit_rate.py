import pytest

from modeling.metrics.hit_rate import compute_hit_rate, extract_keywords


def test_hit_rate_is_recall():
    assert compute_hit_rate(["a", "b", "x", "y", "z"], ["a", "b", "c", "d", "a"]) == 0.5
    assert compute_hit_rate([], ["a"]) == 0


@pytest.mark.parametrize("text", ["", " \n", "……", "of the"])
def test_empty_reference_returns_none(text):
    assert compute_hit_rate(["停顿"], extract_keywords(text)) is None


@pytest.mark.parametrize(
    ("negated", "affirmed"),
    [
        ("无找词困难", "找词困难"),
        ("未见明显停顿或重复", "重复"),
        ("未见停顿，重复或找词困难", "找词困难"),
        ("停顿不明显", "停顿明显"),
        ("停顿和重复均不明显", "停顿"),
        ("语速不慢", "语速慢"),
        ("不连贯", "连贯"),
        ("无法连贯叙述", "连贯叙述"),
        ("记忆力未见明显下降", "记忆力明显下降"),
        ("未提及水槽", "提及水槽"),
        ("no word-finding difficulty", "word-finding difficulty"),
        ("No pauses, fillers, or repetitions.", "repetitions"),
        ("Repetition was not observed.", "Repetition was observed."),
        ("She doesn’t hesitate.", "She hesitates."),
    ],
)
def test_negated_finding_does_not_match(negated, affirmed):
    assert compute_hit_rate(extract_keywords(negated), extract_keywords(affirmed)) == 0
    assert compute_hit_rate(extract_keywords(affirmed), extract_keywords(negated)) == 0


@pytest.mark.parametrize(
    "text",
    [
        "不仅重复多",
        "非常多的重复",
        "无法避免重复",
        "无意义的重复",
        "并非没有重复",
        "没有跑题但重复较多",
        "未见停顿，重复较多",
        "叙述不连贯且重复",
        "重复明显、停顿不明显",
        "存在重复和细节不足",
        "重复、信息较少",
    ],
)
def test_negation_scope_excludes_finding(text):
    assert "重复" in extract_keywords(text)


@pytest.mark.parametrize(
    ("text", "paraphrase"),
    [
        ("找词困难", "词汇提取障碍"),
        ("说话缓慢", "语速偏慢"),
        ("不太流利", "流畅性下降"),
        ("没有语法错误", "句法正确"),
        ("言语流畅", "说话流利"),
        ("缺乏逻辑", "逻辑混乱"),
        ("無找詞困難，ＭＣＩ", "无找词困难,轻度认知障碍"),
        ("**停顿**", "停顿"),
        ("ANOMIA", "trouble finding the right words"),
        ("incoherent", "not very coherent"),
        ("stealing cookies", "stole a cookie"),
    ],
)
def test_paraphrases_have_equal_keywords(text, paraphrase):
    assert extract_keywords(text) == extract_keywords(paraphrase) != []


def test_qualifier_binds_to_its_ability():
    assert extract_keywords("语法正确词汇贫乏") == ["句法正常", "词汇受损"]
    assert extract_keywords("记忆和连贯性受损") == ["记忆受损", "连贯性受损"]
    assert extract_keywords("词汇和语法均正常") == ["词汇正常", "句法正常"]
    assert extract_keywords("Rich vocabulary and poor grammar.") == ["intact vocabulary", "impaired grammar"]


def test_mixed_language_keywords_are_distinct():
    assert extract_keywords("有停顿和 paraphasia，停顿很多，符合AD。") == ["停顿", "paraphasia", "AD"]


def test_content_words_outside_lexicon():
    assert extract_keywords("1. 西红柿和鸡蛋") == ["西红柿", "鸡蛋"]
    assert extract_keywords("The boys are on 2 stools.") == ["boy", "2", "stool"]


# (layout of a present finding, the same layout of an absent one). "@" is the finding.
CHINESE_LAYOUTS = [
    ("@：有", "@：无"),
    ("- **@**：存在。", "- **@**：未发现。"),
    ("1. **@：** 是", "1. **@：** 否"),
    ("@：异常", "@：正常"),
    ("@：阳性", "@：未见明显异常"),
    ("是否存在@？是", "是否存在@？否"),
    ("@(++)", "@（－）"),
    ("@ ✓", "@ ✗"),
    ("✅ @", "❌ @"),
    ("- [x] @", "- [ ] @"),
    ("@ | 有", "@ | 无"),
    ("@——有", "@——无"),
    ("### @\n有", "### @\n\n未见。"),
    ("- @\n  - 有", "- @\n  - 无"),
    ("存在以下问题：\n1. @", "未见下列表现：\n\n1. @"),
    ("**阳性发现**\n- @", "**阴性发现**\n- @"),
    ("存在：@", "未见：@"),
    ('{"@": true}', '{"@": false}'),
    ("| 项目 | 结果 |\n|---|---|\n| **@** | 有 |", "| 项目 | 结果 |\n|---|---|\n| **@** | 无 |"),
    ("序号|项目|结果\n-|-|-\n1|@|✔️", "序号|项目|结果\n-|-|-\n1|@|—"),
    ("| @ |\n|:-:|\n| 有 |", "| @ |\n|:-:|\n| 无 |"),
    ("| @ | 有 |\n|---|---|", "| @ | 无 |\n|---|---|"),
    ("|项目|有|无|\n|-|-|-|\n|@|✓||", "|项目|有|无|\n|-|-|-|\n|@||✓|"),
    ("|项目|是否正常|\n|-|-|\n|@|否|", "|项目|是否正常|\n|-|-|\n|@|是|"),
    ("|存在|未见|\n|-|-|\n|@||", "|存在|未见|\n|-|-|\n||@|"),
]
ENGLISH_LAYOUTS = [
    ("@: present", "@: none"),
    ("* **@:** Yes.", "* **@:** Not observed."),
    ("@: present.", "@: there were none."),
    ("@ - yes", "@ - absent"),
    ("@: ✓", "@: ✗"),
    ("@ (present)", "@ (none noted)"),
    ("Observed:\n- @", "The following were not observed:\n- @"),
    ("Present: @", "Absent: @"),
    ("| Feature | Present? |\n|---|---|\n| @ | Yes |", "| Feature | Present? |\n|---|---|\n| @ | No |"),
]


@pytest.mark.parametrize(
    ("finding", "negation", "layouts"),
    [
        *((finding, "无", CHINESE_LAYOUTS) for finding in ("找词困难", "语义错误", "语法错误", "停顿")),
        *((finding, "no ", ENGLISH_LAYOUTS) for finding in ("pauses", "semantic errors", "memory problems")),
    ],
)
def test_layouts_match_prose(finding, negation, layouts):
    present, absent = extract_keywords(finding), extract_keywords(negation + finding)
    assert compute_hit_rate(present, absent) == 0
    actual = {pair: [extract_keywords(layout.replace("@", finding)) for layout in pair] for pair in layouts}
    assert actual == {pair: [present, absent] for pair in layouts}


@pytest.mark.parametrize(
    ("structured", "prose"),
    [
        ("停顿：无；重复：有", "无停顿，有重复"),
        ("停顿(-)重复(+)", "无停顿，有重复"),
        ("✗ 停顿 ✓ 重复", "无停顿，有重复"),
        ("| 停顿 | 重复 |\n|---|---|\n| 无 | 有 |", "无停顿，有重复"),
        ("未见：\n- 停顿\n\n存在：\n- 重复", "无停顿，有重复"),
        ("未见：\n- 停顿\n\n重复较多。", "无停顿，有重复"),
        ("Pauses: none, fillers: yes", "No pauses, but fillers."),
        ("Absent: pauses, fillers", "No pauses or fillers."),
        ("停顿：未见明显停顿", "无停顿"),
        ("| 连贯性 | 差 |\n| 语法 | ✓ |", "不连贯，语法正确"),
        ("连贯性：未见异常", "连贯"),
        ("| Coherence | Poor |", "incoherent"),
        ("| 找词困难 | 无 | 语法正确 |", "无找词困难，语法正确"),
        ("找词困难：无法说出名称", "找词困难，无法说出名称"),
        ("找词困难：无，语法正确", "无找词困难，语法正确"),
        ("找词困难：未见明显的困难", "无找词困难"),
        ("Word-finding difficulty: no clear instances", "no word-finding difficulty"),
    ],
)
def test_fields_keep_their_own_status(structured, prose):
    assert extract_keywords(structured) == extract_keywords(prose) != []


@pytest.mark.parametrize(
    "markup",
    [
        "## 1. @",
        "> 12. __@__",
        "（三）@",
        "```markdown\n@\n```",
        "[@](https://example.org/page)",
        '<span style="color:red">@</span><br>&nbsp;',
        "---\n@\n***",
    ],
)
def test_markup_adds_no_keywords(markup):
    assert extract_keywords(markup.replace("@", "停顿")) == ["停顿"]
