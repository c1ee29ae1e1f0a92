"""Classification of a failed request: whether to retry it, and which exception to raise."""

import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

import httpx2
import openai

from modeling.errors import UserFacingError
from modeling.llm.errors import (
    AuthenticationError,
    QuotaExceededError,
    RequestError,
    ServiceError,
    ServiceUnavailableError,
    UnsupportedResponseFormatError,
)
from modeling.llm.service import Service
from modeling.messages import _

# Status 400 is ambiguous: Gemini uses it for an invalid key, and DashScope for an unpaid account.
_INVALID_KEY = re.compile(r"API_KEY_INVALID|invalid_api_key|valid API key|API key expired")
_QUOTA_EXCEEDED = re.compile(r'Arrearage|"quotaId": "[^"]*PerDay')
# Configuration and account errors that providers report as a generic bad request.
_MISCONFIGURED = re.compile(
    r"model_not_found|Server is pinned|FAILED_PRECONDITION|only supports? stream"
    r"|(?:unsupported|unknown)_(?:parameter|value)|Unexpected fields|Unknown name"
)
# Transcription servers have no common status or error code for an unsupported format.
_UNSUPPORTED_FORMAT = re.compile("verbose_json|response_format")
# A provider message that shares a substring of this length with the request text is treated as quoting it.
_MIN_ECHO_LENGTH = 16


@dataclass(frozen=True)
class RetryDecision:
    # The exception to raise if the request is not retried.
    error: UserFacingError
    retry: bool = False
    # The delay that the provider requested, if any.
    retry_after_seconds: float | None = None


def classify_error(error: Exception, service: Service, request_text: str) -> RetryDecision:
    """Map an openai or httpx2 exception to a decision whose message quotes no part of `request_text`."""
    if isinstance(error, openai.APIStatusError):
        return _classify_status_error(error, service, request_text)
    values = {"host": service.host, "seconds": service.timeout}
    cause = error.__cause__ if isinstance(error, openai.APIConnectionError) else error
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
        message = _("%(host)s cannot be reached. Check the address, the network and the certificate.")
        return RetryDecision(ServiceUnavailableError(message % values), retry=True)
    if isinstance(cause, httpx2.TimeoutException):
        # Not retried: the provider may have processed the request, and would charge for it again.
        return RetryDecision(
            RequestError(_("The request to %(host)s timed out after %(seconds)s seconds.") % values)
        )
    if isinstance(error, openai.APIError) and error.body:
        # An error event inside a stream, which is how DashScope reports filtered content.
        return RetryDecision(
            RequestError(_format_error(service, _extract_detail(error.body, service, request_text)))
        )
    return RetryDecision(RequestError(_("The connection to %(host)s was interrupted.") % values), retry=True)


def _classify_status_error(
    error: openai.APIStatusError, service: Service, request_text: str
) -> RetryDecision:
    status, body, values = error.status_code, json.dumps(error.body), {"host": service.host}
    if status < 400:
        message = _("%(host)s redirects to another address. Redirects are never followed.")
        return RetryDecision(ServiceError(message % values))
    if status == 401 or _INVALID_KEY.search(body):
        return RetryDecision(AuthenticationError(_("%(host)s rejected the API key.") % values))
    # "insufficient_quota" means no credit at OpenAI, but a per-minute token limit at DashScope.
    has_no_credit = "insufficient_quota" in body and service.dialect != "dashscope"
    if status == 402 or has_no_credit or _QUOTA_EXCEEDED.search(body):
        return RetryDecision(QuotaExceededError(_("The quota or credit at %(host)s is exhausted.") % values))
    detail = _extract_detail(error.body, service, request_text)
    message = _format_error(service, f"HTTP {status} {detail}")
    if error.request.url.path.endswith("/audio/transcriptions") and _UNSUPPORTED_FORMAT.search(detail):
        return RetryDecision(UnsupportedResponseFormatError(message))
    if status in (408, 409, 429) or status >= 500:
        # Persistent overload affects every item, whereas a single recording can cause a 500.
        error_class = ServiceUnavailableError if status in (429, 502, 503) else RequestError
        headers = error.response.headers
        return RetryDecision(
            error_class(message), headers.get("x-should-retry") != "false", _parse_retry_after(headers, body)
        )
    if status in (403, 404, 405, 410) or _MISCONFIGURED.search(body):
        return RetryDecision(ServiceError(message))
    return RetryDecision(RequestError(message))


def _format_error(service: Service, detail: str) -> str:
    return _("%(host)s reported an error: %(reason)s") % {"host": service.host, "reason": detail.strip()}


def _parse_retry_after(headers: httpx2.Headers, body: str) -> float | None:
    """Return the delay in seconds that the provider requested, or None."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    # Gemini puts the delay in the body instead of a header.
    match = re.search(r'"retryDelay": "(\d+(?:\.\d+)?)s"', body)
    return float(match[1]) if match else None


def _extract_detail(body: object, service: Service, request_text: str) -> str:
    """Return the provider's message with the API key redacted, or "" if it quotes `request_text`."""
    if isinstance(body, list) and body:
        return _extract_detail(body[0], service, request_text)
    if isinstance(body, dict):
        nested = next((body[key] for key in ("error", "message", "detail", "msg") if body.get(key)), "")
        return _extract_detail(nested, service, request_text)
    text = re.sub(r"<[^>]*>", " ", str(body or "")[:2000])
    text = text.replace(service.api_key, "…") if service.api_key else text
    # Redact partly masked keys and base64 data.
    text = " ".join(re.sub(r"\S*\*{3}\S*|[A-Za-z\d+/]{40,}", "…", text).split())[:300]
    starts = range(len(text) - _MIN_ECHO_LENGTH + 1)
    return "" if any(text[start : start + _MIN_ECHO_LENGTH] in request_text for start in starts) else text
