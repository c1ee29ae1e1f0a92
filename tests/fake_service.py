"""A loopback language-model service that enforces its provider's documented request rules.

with FakeService("gemini") as fake:
    client = Client(fake.service())           # or put fake.environment() into os.environ
    fake.script("rate_limit", "filtered")     # the next two requests fail; later ones succeed
    fake.script(says("MCI"))                  # the next response's text
    fake.requests[0].text, fake.requests[0].audio
"""

import base64
import io
import json
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from email.parser import BytesParser
from email.policy import HTTP
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

import av

from modeling.llm.service import Service

DIALECTS = ("gemini", "openai", "dashscope")
KEY = "sk-fake-5e3c7a90b1d24f68"
MODEL = "fake-model"
# Providers alias retired names, so the responding model differs from the requested one.
RESPONDING_MODEL = "fake-model-002"
CHAT_FIELDS = {"model", "messages", "stream", "stream_options", "modalities", "temperature", "top_p"}
CHAT_FIELDS |= {"max_tokens", "max_completion_tokens", "reasoning_effort"}


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    raw: bytes = field(repr=False)
    # The JSON body, or the form's fields.
    body: dict[str, Any] = field(default_factory=dict, repr=False)
    text: str = ""
    audio: list[bytes] = field(default_factory=list, repr=False)
    seconds: list[float] = field(default_factory=list)
    time: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class Response:
    """A literal HTTP response. Status 0 drops the connection."""

    status: int
    body: Any = ""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Completion:
    """A completion or transcript, serialised in the format that the request specifies."""

    text: str | None
    finish_reason: str | None = "stop"


def make_completion(text: str) -> Completion:
    return Completion(text)


# A failure name, a response, or a function that returns one. None selects the default response.
ScriptedResponse = str | Response | Completion | Callable[[Request], Any] | None


class InvalidRequestError(Exception):
    """The request violates a provider rule. The argument is the error Response."""


class FakeService:
    def __init__(self, dialect: str = "gemini", *, key: str = KEY) -> None:
        self.dialect, self.key = dialect, key
        self.max_bytes = 10_000_000 if dialect == "dashscope" else 20_000_000
        self.supports_timestamps = True
        self.accepts_audio = True
        self.requests: list[Request] = []
        # Used for every request after the scripted responses are exhausted.
        self.always: ScriptedResponse = None
        self._script: deque[ScriptedResponse] = deque()
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self.host = "127.0.0.1"
        self.url = f"http://{self.host}:{self._server.server_port}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_exc_info: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def service(self, **overrides: Any) -> Service:
        dialect = "dashscope" if self.dialect == "dashscope" else "openai"
        service = Service(base_url=self.url, model=MODEL, api_key=self.key, dialect=dialect)
        return replace(service, **{"max_mb": self.max_bytes / 1e6, **overrides})

    def environment(self, prefix: str = "COGREVIEW_LLM") -> dict[str, str]:
        names = ("base_url", "model", "api_key", "dialect", "max_mb")
        return {f"{prefix}_{name.upper()}": str(getattr(self.service(), name)) for name in names}

    def script(self, *responses: ScriptedResponse) -> None:
        self._script.extend(responses)

    def build_failure(self, name: str) -> Response | Completion:
        """Return this provider's documented response for the failure `name`."""
        gemini, dashscope, error = self.dialect == "gemini", self.dialect == "dashscope", self.build_error
        retry_info = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.05s"}
        daily_quota = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]}
        retry_headers = {} if gemini or dashscope else {"retry-after-ms": "50"}
        failures: dict[str, Response | Completion] = {
            "empty": Completion(""),
            "cut": Completion("1. The speaker", "length"),
            "filtered": Completion(None, "content_filter"),
            "malformed": Response(200, "<html>Welcome</html>"),
            "dropped": Response(0),
            "too_long": error(400, "context_length_exceeded", "The input exceeds the model's token limit."),
            "too_large": Response(413, "<h1>413 Request Entity Too Large</h1>"),
            "wrong_key": error(401, "invalid_api_key", f"Incorrect API key provided: {self.key}"),
            "unknown_model": error(404, "model_not_found", "That model does not exist."),
            "no_quota": error(429, "insufficient_quota", "You exceeded your current quota."),
            "rate_limit": replace(
                error(429, "rate_limit_exceeded", "Slow down.", retry_info), headers=retry_headers
            ),
            "overloaded": error(503, "UNAVAILABLE", "The model is overloaded."),
        }
        if gemini:
            invalid_key = {"reason": "API_KEY_INVALID"}
            failures["filtered"] = Completion(None, "content_filter: PROHIBITED_CONTENT")
            failures["wrong_key"] = error(400, "INVALID_ARGUMENT", "API key not valid.", invalid_key)
            failures["no_quota"] = error(
                429, "RESOURCE_EXHAUSTED", "Quota exceeded.", daily_quota, retry_info
            )
            failures["rate_limit"] = error(429, "RESOURCE_EXHAUSTED", "Quota exceeded.", retry_info)
        if dashscope:
            failures["filtered"] = error(400, "data_inspection_failed", "Inappropriate content.")
            failures["no_quota"] = error(400, "Arrearage", "Make sure your account is in good standing.")
            failures["rate_limit"] = error(429, "insufficient_quota", "Allocated quota exceeded.")
        return failures[name]

    def build_error(self, status: int, code: str, message: str, *details: dict[str, Any]) -> Response:
        if self.dialect == "gemini":
            fields = {"code": status, "message": message, "status": code, "details": details}
            return Response(status, [{"error": fields}])
        return Response(status, {"error": {"message": message, "type": code, "code": code}})

    def handle_request(self, request: Request) -> Response:
        self.requests.append(request)
        try:
            self._validate_request(request)
        except InvalidRequestError as error:
            return error.args[0]
        with self._lock:
            scripted = self._script.popleft() if self._script else self.always
        scripted = scripted(request) if callable(scripted) else scripted
        outcome = (
            self.build_failure(scripted)
            if isinstance(scripted, str)
            else scripted or Completion(_generate_default_text(request))
        )
        if isinstance(outcome, Response):
            return outcome
        return (self._build_completion if "messages" in request.body else self._build_transcript)(
            request, outcome
        )

    def _require_valid(self, condition: object, message: str, code: str = "invalid_request_error") -> None:
        if not condition:
            raise InvalidRequestError(self.build_error(400, code, message))

    def _validate_request(self, request: Request) -> None:
        readers = {"/v1/chat/completions": self._read_chat, "/v1/audio/transcriptions": self._read_form}
        if request.path not in readers:
            raise InvalidRequestError(Response(404, "Not Found"))
        if self.key and request.headers.get("authorization") != f"Bearer {self.key}":
            raise InvalidRequestError(self.build_failure("wrong_key"))
        if len(request.raw) > self.max_bytes:
            raise InvalidRequestError(self.build_failure("too_large"))
        readers[request.path](request)
        if request.body.get("model") != MODEL:
            raise InvalidRequestError(self.build_failure("unknown_model"))

    def _read_chat(self, request: Request) -> None:
        body = request.body = json.loads(request.raw)
        dashscope = self.dialect == "dashscope"
        self._require_valid(body.keys() <= CHAT_FIELDS, "Unknown parameter.", "unknown_parameter")
        self._require_valid(
            body.get("stream") or "stream_options" not in body, "stream_options needs stream."
        )
        self._require_valid(body.get("stream") or not dashscope, "This model only support stream mode.")
        for message in body["messages"]:
            content = message["content"]
            for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
                if part["type"] == "text":
                    self._require_valid(part["text"], "A text part is empty.")
                    request.text += part["text"]
                    continue
                self._require_valid(part["type"] == "input_audio", "Unknown type of part.")
                prefix, _, data = part["input_audio"]["data"].rpartition(",")
                self._require_valid(prefix == ("data:;base64" if dashscope else ""), "Invalid audio data.")
                self._read_audio(
                    request, base64.b64decode(data, validate=True), part["input_audio"]["format"]
                )

    def _read_form(self, request: Request) -> None:
        head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
        for part in BytesParser(policy=HTTP).parsebytes(head + request.raw).iter_parts():
            name, value = part.get_param("name", header="content-disposition"), part.get_payload(decode=True)
            request.body[name] = part.get_filename() or value.decode()
            if name == "file":
                self._read_audio(request, value, part.get_filename().rpartition(".")[2])
        self._require_valid(request.audio, "No file.")
        self._require_valid(re.fullmatch("[a-z]{2}", request.body.get("language", "en")), "Invalid language.")
        self._require_valid(
            self.supports_timestamps or request.body.get("response_format") != "verbose_json",
            "response_format 'verbose_json' is not compatible with this model.",
            "unsupported_value",
        )

    def _read_audio(self, request: Request, data: bytes, declared_format: str) -> None:
        with av.open(io.BytesIO(data)) as file:
            self._require_valid(
                declared_format in ("wav", "mp3") and file.format.name == declared_format, "Invalid format."
            )
            request.seconds.append(sum(frame.samples / frame.sample_rate for frame in file.decode(audio=0)))
        request.audio.append(data)

    def _build_completion(self, request: Request, completion: Completion) -> Response:
        text = completion.text or ""
        audio_tokens = round(32 * sum(request.seconds)) if self.accepts_audio else 0
        usage = {
            "prompt_tokens": len(request.text) // 4 + audio_tokens,
            "completion_tokens": len(text) // 4 + 1,
        }
        if not request.body.get("stream"):
            message = {} if completion.text is None else {"message": {"role": "assistant", "content": text}}
            choice = {"index": 0, "finish_reason": completion.finish_reason, **message}
            return Response(200, {"model": RESPONDING_MODEL, "choices": [choice], "usage": usage})
        chunks: list[dict[str, Any]] = [
            *(
                {"choices": [{"delta": {"content": text[index : index + 20]}}]}
                for index in range(0, len(text), 20)
            ),
            {"choices": [{"delta": {}, "finish_reason": completion.finish_reason}]},
        ]
        if request.body.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        events = [*(json.dumps({"model": RESPONDING_MODEL, **chunk}) for chunk in chunks), "[DONE]"]
        body = "".join(f"data: {event}\n\n" for event in events)
        return Response(200, body, {"content-type": "text/event-stream"})

    def _build_transcript(self, request: Request, completion: Completion) -> Response:
        """Return one segment per line of text."""
        lines = (completion.text or "").splitlines()
        body: dict[str, Any] = {"text": " ".join(lines)}
        if request.body.get("response_format") == "verbose_json":
            segment_seconds = request.seconds[0] / max(len(lines), 1)
            body["segments"] = [
                {
                    "id": index,
                    "start": index * segment_seconds,
                    "end": (index + 1) * segment_seconds,
                    "text": f" {line}",
                }
                for index, line in enumerate(lines)
            ]
        return Response(200, body)


def _generate_default_text(request: Request) -> str:
    """Return a valid response to one of the default prompts, which it identifies by its tags."""
    text = request.text
    if "file" in request.body:
        is_chinese = request.body.get("language") == "zh"
        return (
            "嗯，這個小孩在拿餅乾。\n水流出來了。"
            if is_chinese
            else "Um, a boy takes a cookie.\nThe sink overflows."
        )
    if explanation := re.search(r"<explanation>(.*)</explanation>", text, re.DOTALL):
        if "JSON" in text:
            words = re.findall(r"[A-Za-z]{6,}|[\u4e00-\u9fff]{4}", explanation[1])[:15]
            return f"```json\n{json.dumps(words, ensure_ascii=False)}\n```"
        return (re.findall(r"HC|MCI|AD", explanation[1]) or ["NONE"])[-1]
    if len(request.audio) > 1:
        labels = re.findall(r"(?:Category: |类别：)(HC|MCI|AD)", text) or ["HC"]
        distances = [abs(seconds - request.seconds[-1]) for seconds in request.seconds[:-1]]
        return min(zip(distances, labels, strict=False))[1]
    if not (conclusions := re.findall(r"(?:Conclusion: |结论：).*", text)):
        return "OK"
    if conclusions[-1].startswith("结论"):
        opening = "" if "<analysis>" in text else "详细分析：受试者理解了任务。\n"
        points = "1. 词汇：受试者说出了“小孩在拿饼干”等内容。\n2. 流畅性：句子之间有停顿。"
    else:
        opening = "" if "<analysis>" in text else "Detailed analysis: the speaker understood the task.\n"
        points = '1. Vocabulary: the speaker says "a boy takes a cookie".\n2. Fluency: there are pauses.'
    return f"{opening}{points}\n{conclusions[-1]}"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.fake.handle_request(Request(self.path, headers, raw))
        if not response.status:
            return
        is_text = isinstance(response.body, str)
        body = (response.body if is_text else json.dumps(response.body)).encode()
        content_type = "text/html" if is_text else "application/json"
        try:
            self.send_response(response.status)
            for name, value in {
                "content-type": content_type,
                "content-length": len(body),
                **response.headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            self.log_message("The client disconnected.")

    # A client that follows a 302 sends GET, which must also be recorded.
    do_GET = do_POST

    def log_message(self, *_details: object) -> None:
        """Suppress request logging."""
