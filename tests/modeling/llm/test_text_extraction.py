import pytest

from modeling.labels import CLASSES
from modeling.llm.errors import InvalidResponseError
from modeling.llm.prompts import PromptBuilder
from modeling.llm.text_extraction import extract_keywords, read_category
from tests.fake_service import make_completion

ALLOW_FAKE_HOST = {"allowed_hosts": ["127.0.0.1"]}


@pytest.mark.parametrize(
    ("response_text", "expected"),
    [
        ('```json\n["Word  finding", "word finding", "ＭＣＩ", ""]\n```', ["word finding", "mci"]),
        ('Here: {"keywords": ["找词困难"]} [done]', ["找词困难"]),
        ("[]", []),
    ],
)
def test_keywords_are_parsed_and_normalized(fake, client, response_text, expected):
    fake.script(make_completion(response_text))
    assert extract_keywords(client, "text", PromptBuilder(), **ALLOW_FAKE_HOST)[0] == expected


@pytest.mark.parametrize("response_text", ["pauses, repetition", '["pauses"', '[{"word": "pauses"}]'])
def test_rejects_response_without_string_array(fake, client, response_text):
    fake.script(make_completion(response_text))
    with pytest.raises(InvalidResponseError, match="no valid JSON array"):
        extract_keywords(client, "text", PromptBuilder(), **ALLOW_FAKE_HOST)


def test_chinese_text_uses_chinese_prompt(fake, client):
    extract_keywords(client, "受试者把饼干说成“cookie”。", PromptBuilder(), **ALLOW_FAKE_HOST)
    assert fake.requests[0].text.startswith("请")


@pytest.mark.parametrize(
    ("response_text", "label"),
    [
        ("**MCI**.", "MCI"),
        ("认知正常（HC）", "HC"),
        ("The category is AD.", "AD"),
        ("HC\nAD would need more evidence.", "HC"),
        ("Not AD. The answer is MCI.", "MCI"),
        ("MCI or AD", None),
        ("HC / MCI / AD", None),
        ("NONE. It only mentions dementia.", None),
        ("I cannot tell.", None),
    ],
)
def test_category_parsing(fake, client, response_text, label):
    fake.script(make_completion(response_text))
    assert read_category(client, "text", CLASSES, PromptBuilder(), **ALLOW_FAKE_HOST)[0] == label
