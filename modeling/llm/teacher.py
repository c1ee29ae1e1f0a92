"""The teacher's two stages: a detailed analysis of a labelled recording, then a short explanation."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from modeling.llm.errors import InvalidResponseError
from modeling.llm.prompts import PromptBuilder, detect_language
from modeling.llm.response import LLMResponse
from modeling.messages import _
from modeling.normalization import choose_language
from modeling.records import Sample
from modeling.text import stated_category

if TYPE_CHECKING:  # importing openai would slow the startup of the web process and of every command
    from modeling.llm.client import Client

# A student model trained on these phrases would cite labels and test scores that are not in its input.
_LABEL_LEAK = re.compile(
    r"\b(?:given|provided|assigned|known|true|ground.truth) (?:label|diagnosis)"
    r"|\b(?:label|diagnosis) (?:given|provided)"
    r"|(?:给定|给出|已知|提供|真实)的?(?:标签|诊断)|根据标签"
    r"|(?:moca|mmse|hkbc|蒙特利尔)[^\d\n。.]{0,20}\d",
    re.IGNORECASE,
)
_QUOTATION = re.compile(r'[“"]([^“”"\n]+)[”"]')
# A shorter quotation can match an example by chance.
_MIN_COPIED_BYTES = 18


def analyse_recording(
    client: Client, sample: Sample, prompts: PromptBuilder, *, allowed_hosts: Collection[str]
) -> LLMResponse:
    """Send the recording and its label, and return the validated analysis."""
    response = client.send_prompt(prompts.build_analysis_prompt(sample), allowed_hosts=allowed_hosts)
    if "NO_SPEECH" in response.text:
        raise InvalidResponseError(_("The teacher detected no speech in the recording."))
    _validate_conclusion(response.text, sample)
    return response


def distil_analysis(
    client: Client, sample: Sample, analysis: str, prompts: PromptBuilder, *, allowed_hosts: Collection[str]
) -> LLMResponse:
    """Send `analysis` without the audio, and return the validated explanation."""
    response = client.send_prompt(
        prompts.build_distillation_prompt(sample, analysis), allowed_hosts=allowed_hosts
    )
    _validate_conclusion(response.text, sample)
    if _LABEL_LEAK.search(response.text):
        raise InvalidResponseError(_("The teacher's response cites the given label or a test score."))
    language = choose_language(sample.language)
    examples = "\n".join(prompts.templates[f"{language}.example_{label}"] for label in sample.classes)
    response_text, analysis_text = _normalize_text(response.text), _normalize_text(analysis)
    for quotation in map(_normalize_text, _QUOTATION.findall(examples)):
        if (
            len(quotation.encode()) >= _MIN_COPIED_BYTES
            and quotation in response_text
            and quotation not in analysis_text
        ):
            raise InvalidResponseError(
                _("The teacher's response copies a quotation from the prompt's examples.")
            )
    return response


def _validate_conclusion(text: str, sample: Sample) -> None:
    """Check the category and the language. This also rejects a refusal whose finish reason is "stop"."""
    if (stated_category(text.splitlines()[-1]) or stated_category(text)) != sample.label:
        raise InvalidResponseError(_("The teacher's response does not conclude with the recording's label."))
    if (actual := detect_language(text)) != (expected := choose_language(sample.language)):
        raise InvalidResponseError(
            _("The language of the teacher's response is %(actual)s, expected %(expected)s.")
            % {"actual": actual, "expected": expected}
        )


def _normalize_text(text: str) -> str:
    return re.sub(r"\W", "", text.casefold())
