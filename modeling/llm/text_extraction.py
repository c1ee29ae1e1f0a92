"""Extraction of keywords, or of the concluded category, from an explanation by a text service."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from modeling.errors import UserFacingError
from modeling.labels import parse_label
from modeling.llm.errors import InvalidResponseError
from modeling.llm.prompts import PromptBuilder
from modeling.llm.response import LLMResponse
from modeling.messages import _
from modeling.text import stated_category

if TYPE_CHECKING:  # importing openai would slow the startup of the web process and of every command
    from modeling.llm.client import Client


def extract_keywords(
    client: Client, text: str, prompts: PromptBuilder, *, allowed_hosts: Collection[str]
) -> tuple[list[str], LLMResponse]:
    """Return the keywords of `text`, and the response that contained them."""
    response = client.send_prompt(prompts.build_keywords_prompt(text), allowed_hosts=allowed_hosts)
    return parse_keywords(response.text), response


def parse_keywords(response_text: str) -> list[str]:
    """Return the distinct strings of the first JSON array in `response_text`, NFKC-normalised and casefolded.

    Not every service has a JSON mode, so the array may be inside a code fence or follow a sentence.
    """
    try:
        words, _end = json.JSONDecoder().raw_decode(response_text, response_text.index("["))
        normalized = [" ".join(unicodedata.normalize("NFKC", word).casefold().split()) for word in words]
        "".join(normalized).encode()  # rejects lone surrogates, which JSON allows but UTF-8 cannot store
    except (TypeError, ValueError, RecursionError):
        raise InvalidResponseError(_("The response has no valid JSON array of keywords.")) from None
    return list(dict.fromkeys(filter(None, normalized)))


def read_category(
    client: Client,
    text: str,
    classes: Sequence[str],
    prompts: PromptBuilder,
    *,
    allowed_hosts: Collection[str],
) -> tuple[str | None, LLMResponse]:
    """Return the member of `classes` that `text` concludes, or None, and the response."""
    response = client.send_prompt(prompts.build_category_prompt(text, classes), allowed_hosts=allowed_hosts)
    return parse_category(response.text, classes), response


def parse_category(response_text: str, classes: Sequence[str]) -> str | None:
    """Return the single member of `classes` stated as a bare label or in a sentence, or None."""
    if re.match(r"\W*NONE\b", response_text):
        return None
    label: str | None
    try:
        label = parse_label(response_text.splitlines()[0])
    except UserFacingError:
        # Without the spaces, an echo of the prompt's "HC / MCI / AD" is parsed as a list of alternatives.
        label = stated_category(response_text.replace(" / ", "/"))
    return label if label in classes else None
