import pytest

from modeling.labels import CLASSES
from modeling.llm.errors import RequestError
from modeling.llm.prompts import LANGUAGES, PromptBuilder, load_default_template
from modeling.llm.teacher import analyse_recording, distil_analysis
from modeling.text import stated_category
from tests.fake_service import DIALECTS, make_completion

PROMPTS = PromptBuilder()
ALLOW_FAKE_HOST = {"allowed_hosts": ["127.0.0.1"]}
CONCLUSION = "\nConclusion: the speech is most consistent with dementia-level impairment (AD)."


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(("fake", "label"), list(zip(DIALECTS, CLASSES, strict=True)), indirect=["fake"])
def test_only_the_analysis_stage_sends_audio(fake, client, make_sample, language, label):
    sample = make_sample(language=language, label=label)
    analysis = analyse_recording(client, sample, PROMPTS, **ALLOW_FAKE_HOST)
    explanation = distil_analysis(client, sample, analysis.text, PROMPTS, **ALLOW_FAKE_HOST)
    analysis_request, distillation_request = fake.requests
    assert (analysis_request.seconds, distillation_request.seconds) == ([pytest.approx(1)], [])
    assert analysis.text in distillation_request.text
    assert stated_category(explanation.text) == label
    assert (
        analysis.prompt_version == PROMPTS.build_analysis_prompt(sample).version != explanation.prompt_version
    )
    assert b"zhang-san" not in analysis_request.raw + distillation_request.raw


def test_unlabelled_recording_sends_no_request(fake, client, make_sample):
    with pytest.raises(RequestError, match="true category"):
        analyse_recording(client, make_sample(label=None), PROMPTS, **ALLOW_FAKE_HOST)
    assert fake.requests == []


@pytest.mark.parametrize(
    ("response_text", "reason"),
    [("NO_SPEECH", "no speech"), ("I'm sorry, I can't help with that.", "does not conclude")],
)
def test_refusal_is_rejected(fake, client, make_sample, response_text, reason):
    fake.script(make_completion(response_text))
    with pytest.raises(RequestError, match=reason):
        analyse_recording(client, make_sample(language="en"), PROMPTS, **ALLOW_FAKE_HOST)


@pytest.mark.parametrize(
    ("language", "response_text", "reason"),
    [
        ("en", "1. Fluent.\nConclusion: cognitively normal (HC).", "does not conclude"),
        ("zh", "1. Vague words." + CONCLUSION, "language"),
        ("en", "1. Vague words fit the given label." + CONCLUSION, "cites"),
        ("en", "1. Vague words fit a MoCA score of 12." + CONCLUSION, "cites"),
        ("zh", "1. 用词含糊，与给定的标签一致。\n结论：痴呆水平损害（AD）。", "cites"),
        ("en", load_default_template("en.example_AD"), "copies"),
        ("zh", load_default_template("zh.example_AD"), "copies"),
    ],
)
def test_invalid_explanation_is_rejected(fake, client, make_sample, language, response_text, reason):
    fake.script(make_completion(response_text))
    with pytest.raises(RequestError, match=reason):
        distil_analysis(client, make_sample(language=language), "An analysis.", PROMPTS, **ALLOW_FAKE_HOST)


def test_quotation_from_the_analysis_is_accepted(fake, client, make_sample):
    response_text = '1. She cannot label objects, and asks "Which bit was I meant to tell you?"' + CONCLUSION
    fake.script(make_completion(response_text))
    analysis = 'She asks "which bit was I meant to tell you".'
    assert (
        distil_analysis(client, make_sample(language="en"), analysis, PROMPTS, **ALLOW_FAKE_HOST).text
        == response_text
    )
