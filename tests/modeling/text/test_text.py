import random
import time
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeling.metrics.hit_rate import extract_keywords
from modeling.text import compute_diff, stated_category

texts = st.text("停顿无a \n😀", max_size=30)


@given(texts, texts)
def test_diff_reconstructs_both_texts(original, revision):
    segments = compute_diff(original, revision)
    assert "".join(text for change, text in segments if change != "added") == original
    assert "".join(text for change, text in segments if change != "removed") == revision


def test_diff_is_minimal():
    assert compute_diff("语速较快。", "语速很慢。") == [
        ("same", "语速"),
        ("removed", "较快"),
        ("added", "很慢"),
        ("same", "。"),
    ]
    assert compute_diff("", "") == []


def test_diff_cpu_time():
    characters = [chr(0x4E00 + offset) for offset in range(800)]
    original, revision = ("".join(random.Random(seed).choices(characters, k=20_000)) for seed in (1, 2))
    start = time.process_time()
    compute_diff(original, revision)
    assert time.process_time() - start < 1


@pytest.mark.parametrize(
    ("text", "category"),
    [
        ("综上，符合轻度认知障碍（MCI）。", "MCI"),
        ("认知功能正常，不符合AD。", "HC"),
        ("考虑MCI，尚未达到痴呆水平。", "MCI"),
        ("考虑轻度认知损害，建议随访以防进展为AD。", "MCI"),
        ("诊断：AD。理由：与MCI患者不同，已无法组织句子。", "AD"),
        ("不太像轻度认知障碍，更像是痴呆。", "AD"),
        ("虽然部分表现类似早期AD，但总体更接近MCI。", "MCI"),
        ("符合AD源性轻度认知障碍。", "MCI"),
        ("未发现认知功能受损的证据。", "HC"),
        ("結論：癡呆。", "AD"),
        ("结论：该受试者为轻度认知障碍而非痴呆。", "MCI"),
        ("并非痴呆，考虑MCI。", "MCI"),
        ("The speaker is cognitively normal, unlike AD patients.", "HC"),
        ("This suggests mild cognitive impairment rather than dementia.", "MCI"),
        ("Prediction: AD. A cognitively normal speaker would mention the sink.", "AD"),
        ("It fits MCI due to Alzheimer's disease.", "MCI"),
        ("Overall, cognition appears normal. AD is unlikely.", "HC"),
    ],
)
def test_conclusion_outranks_other_mentions(text, category):
    assert stated_category(text) == category


@pytest.mark.parametrize(
    "text",
    [
        "",
        "语速正常，说出了九种动物。",
        "不符合AD。",
        "结论：并非痴呆。",
        "不能判断为AD。",
        "无法判断是否存在痴呆。",
        "表现介于MCI与AD之间。",
        "可能是MCI或AD。",
        "Dementia cannot be ruled out.",
        "She had read the ad hoc instruction.",
    ],
)
def test_no_conclusion_returns_none(text):
    assert stated_category(text) is None


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("conclusions/*.toml")), ids=lambda path: path.stem
)
def test_labelled_conclusions(path):
    expected = {
        text: None if category == "none" else category
        for category, texts in tomllib.loads(path.read_text("utf-8")).items()
        for text in texts
    }
    assert {text: stated_category(text) for text in expected} == expected


@pytest.mark.slow
@pytest.mark.parametrize("parse", [stated_category, extract_keywords])
@pytest.mark.parametrize(
    "unit",
    [
        "MCI",
        "AD ",
        "符合MCI，",
        "结论：",
        "不",
        "no ",
        "is ",
        "a",
        "1",
        " ",
        "\n",
        "|",
        "*",
        "(",
        '"',
        "✓",
        "停顿：无",
        "认知",
    ],
)
def test_parsing_time_is_linear(parse, unit):
    def measure_seconds(length):
        start = time.process_time()
        parse(unit * (length // len(unit)))
        return time.process_time() - start

    parse("预热 warm-up")
    # For 10 times the length, quadratic time would be 100 times as long.
    assert measure_seconds(20_000) < 30 * measure_seconds(2_000) + 0.05
