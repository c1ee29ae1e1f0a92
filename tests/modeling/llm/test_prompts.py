import re
from dataclasses import replace
from pathlib import Path

import pytest

from modeling.errors import InvalidInputError
from modeling.labels import BINARY, CLASSES
from modeling.llm.prompts import (
    LANGUAGES,
    PLACEHOLDERS_BY_NAME,
    TASKS,
    PromptBuilder,
    load_default_template,
    validate_template,
)
from modeling.records import Sample
from modeling.text import stated_category

SAMPLE = Sample(id="1", participant="1", audio=Path("1.wav"), task="CTD", language="en", label="AD")


def test_default_templates_are_valid():
    for name in PLACEHOLDERS_BY_NAME:
        validate_template(name, load_default_template(name))


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("task", [*TASKS, "", "mixed"])
@pytest.mark.parametrize("classes", [BINARY, CLASSES])
def test_prompt_matches_language_task_and_classes(language, task, classes):
    sample, prompts = replace(SAMPLE, language=language, task=task, classes=classes), PromptBuilder()
    for prompt in (
        prompts.build_analysis_prompt(sample),
        prompts.build_distillation_prompt(sample, "…"),
        prompts.build_few_shot_prompt([], sample),
    ):
        assert load_default_template(f"{language}.task_{task if task in TASKS else 'mixed'}") in prompt.text
        assert ("MCI" in prompt.text) is (classes == CLASSES)
        assert bool(re.search("[\u4e00-\u9fff]", prompt.text)) is (language == "zh")
        assert "{" not in prompt.text


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("label", CLASSES)
def test_examples_conclude_with_their_category(language, label):
    assert stated_category(load_default_template(f"{language}.example_{label}")) == label


def test_user_text_is_not_interpolated():
    user_text = r'Say {label} {0} {{x}} %(y)s \1 {"a": 1}'
    assert user_text in PromptBuilder().build_analysis_prompt(replace(SAMPLE, instruction=user_text)).text
    assert user_text in PromptBuilder().build_distillation_prompt(SAMPLE, user_text).text
    assert user_text in PromptBuilder().build_keywords_prompt(user_text).text
    assert PromptBuilder({"en.keywords": '{"a": []} {text}'}).build_keywords_prompt("x").text == '{"a": []} x'


def test_version_depends_only_on_used_templates():
    def get_version(overrides, sample=SAMPLE):
        return PromptBuilder(overrides).build_analysis_prompt(sample).version

    assert get_version({}) != get_version({"en.task_CTD": "Changed."})
    assert get_version({}) == get_version({"en.task_AFT": "Changed.", "zh.signs": "改了。"})
    assert get_version({}) == get_version(
        {"en.signs": load_default_template("en.signs").replace("\n", "\r\n")}
    )
    assert get_version({}) == get_version({}, replace(SAMPLE, label="HC"))
    assert PromptBuilder().version != PromptBuilder({"zh.signs": "改了。"}).version


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("en.keywords", "No text.", "lacks.*{text}"),
        ("zh.keywords", "{text} {标签}", "unknown.*{标签}"),
        ("en.signs", " ", "empty"),
        ("../service", "x", "no prompt"),
    ],
)
def test_rejects_invalid_override(name, text, reason):
    with pytest.raises(InvalidInputError, match=reason):
        PromptBuilder({name: text})
