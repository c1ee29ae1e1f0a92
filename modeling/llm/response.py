"""Assembly and validation of a chat response."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from modeling.llm.errors import InvalidResponseError
from modeling.messages import _
from modeling.normalization import remove_nul

# Local servers include a reasoning model's chain of thought in the response text.
_REASONING = re.compile(r"\A.*</(?:think|thought)>|<(?:think|thought)>.*", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class LLMResponse:
    text: str
    # The model that responded. It can differ from the requested one, because providers alias retired names.
    model: str
    # None if the service reports no usage.
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_version: str = ""


def assemble_response(chunks: Iterable[dict[str, Any]], requested_model: str) -> tuple[LLMResponse, str]:
    """Return the response and its finish reason, from one completion or from the chunks of a stream."""
    text, model, finish_reason = "", requested_model, ""
    usage: dict[str, Any] = {}
    for chunk in chunks:
        model, usage = chunk.get("model") or model, chunk.get("usage") or usage
        for choice in chunk["choices"][:1]:
            message = choice.get("message") or choice.get("delta") or {}
            text += message.get("content") or ""
            finish_reason = (
                "refusal" if message.get("refusal") else choice.get("finish_reason") or finish_reason
            )
    response = LLMResponse(
        # The UTF-8 round trip drops lone surrogates, which a database cannot store.
        text=remove_nul(_REASONING.sub("", text)).encode(errors="ignore").decode().strip(),
        model=model.strip(),
        prompt_tokens=_parse_token_count(usage.get("prompt_tokens")),
        completion_tokens=_parse_token_count(usage.get("completion_tokens")),
    )
    return response, finish_reason.strip()


def validate_response(response: LLMResponse, finish_reason: str, host: str) -> None:
    """Raise InvalidResponseError if `response` is truncated, filtered or empty."""
    values = {"host": host, "reason": finish_reason[:60] or "null"}
    # An interrupted stream has text but no finish reason.
    if finish_reason.lower() in ("length", "max_tokens") or (response.text and not finish_reason):
        raise InvalidResponseError(
            _("The response from %(host)s was cut off: finish_reason is %(reason)s, expected stop.") % values
        )
    # Each provider has its own values for filtered content, so only "stop" is accepted.
    if finish_reason and finish_reason.lower() != "stop":
        raise InvalidResponseError(
            _("%(host)s withheld its response: finish_reason is %(reason)s, expected stop.") % values
        )
    if not response.text:
        raise InvalidResponseError(_("The response from %(host)s is empty.") % values)


def _parse_token_count(value: object) -> int | None:
    return value if isinstance(value, int) and value >= 0 else None
