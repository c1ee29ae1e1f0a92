from dataclasses import replace
from pathlib import Path

from modeling.labels import BINARY
from modeling.prompts import build_prompt
from modeling.records import Sample

SAMPLE = Sample(id="1", participant="2", audio=Path("a.wav"), task="CTD", language="en")


def test_task_and_language():
    assert "Cookie Theft" in build_prompt(SAMPLE)
    assert "偷饼干" in build_prompt(replace(SAMPLE, language="zh-Hans"))


def test_custom_instruction():
    prompt = build_prompt(replace(SAMPLE, instruction="Read {this} aloud."))
    assert "Read {this} aloud." in prompt
    assert "Cookie" not in prompt


def test_binary_prompt_omits_mci():
    assert "MCI" in build_prompt(SAMPLE)
    assert "MCI" not in build_prompt(replace(SAMPLE, classes=BINARY))


def test_prompt_does_not_leak_label():
    labeled = replace(SAMPLE, id="AD_1", participant="AD", audio=Path("cd/AD.wav"), label="AD", target="AD")
    assert build_prompt(labeled) == build_prompt(SAMPLE)
