"""A thread-safe client for one OpenAI-compatible service."""

import base64
import json
import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, Literal, Self

import httpx2
import openai

from modeling.llm import encoding
from modeling.llm.encoding import AudioClip
from modeling.llm.errors import MalformedResponseError, ServiceError, UnsupportedResponseFormatError
from modeling.llm.pool import wait_unless_cancelled
from modeling.llm.prompts import Prompt
from modeling.llm.response import LLMResponse, assemble_response, validate_response
from modeling.llm.retry_policy import RetryDecision, classify_error
from modeling.llm.service import Service
from modeling.messages import _

CHECK_TIMEOUT_SECONDS = 20
CONNECT_TIMEOUT_SECONDS = 10
# If the provider requests a longer delay, the request is not retried.
MAX_RETRY_DELAY_SECONDS = 120
# The part of the request size limit that is reserved for everything other than prompt text and audio.
REQUEST_OVERHEAD_BYTES = 4096
_ALLOWED_HEADERS = ("accept", "content-length", "content-type", "transfer-encoding")
# This context honours SSL_CERT_FILE, for a private certificate authority. With trust_env=False, the
# client's default context does not.
_get_ssl_context = cache(httpx2.create_ssl_context)


class Client:
    def __init__(self, service: Service) -> None:
        self.service = service
        self._supports_timestamps = True
        http_client = httpx2.Client(
            # A redirect or a proxy variable would send data to a host that `Service.guard` has not checked.
            follow_redirects=False,
            trust_env=False,
            verify=_get_ssl_context(),
            event_hooks={"request": [self._replace_headers]},
        )
        self._api = openai.OpenAI(
            base_url=service.base_url,
            api_key="overwritten by _replace_headers",
            http_client=http_client,
            timeout=httpx2.Timeout(service.timeout, connect=min(service.timeout, CONNECT_TIMEOUT_SECONDS)),
            # The library's retries ignore Gemini's `retryDelay` and cannot be cancelled.
            max_retries=0,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exc_info: object) -> None:
        self._api.close()

    def send_prompt(self, prompt: Prompt, *, allowed_hosts: Collection[str]) -> LLMResponse:
        """Return a complete, non-empty response, or raise RequestError or ServiceError."""
        self.service.guard(allowed_hosts)
        texts = [part for part in prompt.parts if isinstance(part, str)]
        available_bytes = self.service.max_bytes - len(json.dumps(texts)) - REQUEST_OVERHEAD_BYTES
        paths = [part.audio for part in prompt.parts if not isinstance(part, str)]
        # Base64 encodes 3 bytes as 4.
        clips = iter(encoding.encode_clips(paths, available_bytes * 3 // 4) if paths else ())
        response, finish_reason = self._post_chat(
            [part if isinstance(part, str) else next(clips) for part in prompt.parts]
        )
        validate_response(response, finish_reason, self.service.host)
        return replace(response, prompt_version=prompt.version)

    def request_transcription(
        self, audio_path: Path, language: str, *, allowed_hosts: Collection[str]
    ) -> dict[str, Any]:
        """Return the JSON body of the transcription endpoint's response."""
        self.service.guard(allowed_hosts)
        [clip] = encoding.encode_clips([audio_path], self.service.max_bytes - REQUEST_OVERHEAD_BYTES)
        return self._post_transcription(clip, language)

    def check_service(self, use: Literal["text", "audio", "transcription"] = "text") -> LLMResponse:
        """Test the service for `use` with a short timeout and no retries. No corpus data is sent."""
        timeout = min(self.service.timeout, CHECK_TIMEOUT_SECONDS)
        with Client(replace(self.service, timeout=timeout, retries=0)) as client:
            if use == "transcription":
                body = client._post_transcription(encoding.generate_test_tone(), "en")
                return LLMResponse(text=body["text"], model=self.service.model)
            prompt_text = "Reply with the one word OK."
            response, _finish_reason = client._post_chat([prompt_text])
            if use == "audio":
                with_audio, _finish_reason = client._post_chat([prompt_text, encoding.generate_test_tone()])
                # Some servers discard audio without an error. A teacher would then fabricate its evidence.
                if response.prompt_tokens and with_audio.prompt_tokens == response.prompt_tokens:
                    message = _("%(model)s ignores audio. Choose a model that accepts audio input.")
                    raise ServiceError(message % {"model": response.model})
            return response

    def _post_chat(self, parts: Sequence[str | AudioClip]) -> tuple[LLMResponse, str]:
        """Return the response and its finish reason."""
        texts = [part for part in parts if isinstance(part, str)]
        # Text-only models reject a list of content parts.
        content = "\n\n".join(texts) if len(texts) == len(parts) else list(map(self._serialize_part, parts))
        request: dict[str, Any] = {
            "model": self.service.model,
            "messages": [{"role": "user", "content": content}],
            "extra_body": dict(self.service.options),
        }

        def send_request() -> tuple[LLMResponse, str]:
            completions, model = self._api.chat.completions, self.service.model
            if self.service.dialect != "dashscope":
                return assemble_response([completions.create(**request).to_dict(warnings=False)], model)
            with completions.create(
                **request, stream=True, stream_options={"include_usage": True}, modalities=["text"]
            ) as stream:
                return assemble_response((chunk.to_dict(warnings=False) for chunk in stream), model)

        return self._send_with_retries(send_request, "choices", " ".join(" ".join(texts).split()))

    def _serialize_part(self, part: str | AudioClip) -> dict[str, Any]:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        prefix = "data:;base64," if self.service.dialect == "dashscope" else ""
        data = prefix + base64.b64encode(part.data).decode()
        return {"type": "input_audio", "input_audio": {"data": data, "format": part.format}}

    def _post_transcription(self, clip: AudioClip, language: str) -> dict[str, Any]:
        """Request timestamps until the server rejects that format, and plain JSON from then on."""

        def send_request(response_format: Any) -> dict[str, Any]:
            body: dict[str, Any] = self._api.audio.transcriptions.create(
                # Servers infer the audio format from the file extension.
                file=(f"audio.{clip.format}", clip.data),
                model=self.service.model,
                language=language or openai.omit,
                response_format=response_format,
            ).to_dict(warnings=False)
            return {**body, "text": body["text"].strip()}

        if self._supports_timestamps:
            try:
                return self._send_with_retries(lambda: send_request("verbose_json"), "text")
            except UnsupportedResponseFormatError:
                self._supports_timestamps = False
        return self._send_with_retries(lambda: send_request("json"), "text")

    def _send_with_retries[T](
        self, send_request: Callable[[], T], required_field: str, request_text: str = ""
    ) -> T:
        """Call `send_request`, retrying transient failures with exponential backoff.

        The error for a malformed response names `required_field`. No error quotes `request_text`.
        """
        delay = 0.0
        for attempt in count():
            wait_unless_cancelled(delay)
            try:
                return send_request()
            except (openai.APIError, httpx2.HTTPError) as error:
                decision = classify_error(error, self.service, request_text)
            except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
                # The openai library validates neither the structure nor the nesting depth of a response.
                decision = RetryDecision(MalformedResponseError(self.service.host, required_field))
            backoff = min(2 ** (attempt + 1), MAX_RETRY_DELAY_SECONDS)
            delay = backoff if decision.retry_after_seconds is None else decision.retry_after_seconds
            if not (decision.retry and attempt < self.service.retries and delay <= MAX_RETRY_DELAY_SECONDS):
                break
            # Jitter keeps threads that were rate-limited together from retrying together.
            delay = max(delay, 0) * random.uniform(1, 1.1)
        # Raised outside `except`, so that `__context__` omits the provider's message, which may hold the key.
        raise decision.error

    def _replace_headers(self, request: httpx2.Request) -> None:
        """Set the authorization header, and drop the headers that openai derives from OPENAI_* variables."""
        headers = {name: request.headers[name] for name in _ALLOWED_HEADERS if name in request.headers}
        headers |= {"host": request.url.netloc.decode(), "user-agent": "CogReview"}
        if self.service.api_key:
            headers["authorization"] = f"Bearer {self.service.api_key}"
        request.headers = httpx2.Headers(headers)
