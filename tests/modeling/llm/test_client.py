import time
from email.utils import formatdate

import pytest

from modeling.llm.client import Client
from modeling.llm.errors import (
    AuthenticationError,
    MalformedResponseError,
    QuotaExceededError,
    RequestError,
    ServiceError,
    ServiceUnavailableError,
)
from tests.fake_service import DIALECTS, RESPONDING_MODEL, Completion, FakeService, Response, make_completion

parametrize_dialects = pytest.mark.parametrize("fake", DIALECTS, indirect=True)


@parametrize_dialects
def test_response_has_model_and_token_counts(fake, send_text):
    fake.script(make_completion("<think>Hmm.</think>\nAn answer that fills several chunks.\0"))
    response = send_text()
    assert (response.text, response.model) == ("An answer that fills several chunks.", RESPONDING_MODEL)
    assert (response.prompt_tokens, response.completion_tokens) == (len(fake.requests[0].text) // 4, 15)


def test_options_are_sent_only_when_set(fake, send_text):
    send_text()
    send_text(options={"temperature": 0})
    default_body, body_with_options = (request.body for request in fake.requests)
    assert default_body.keys() == {"model", "messages"}
    assert body_with_options == default_body | {"temperature": 0}


@parametrize_dialects
@pytest.mark.parametrize(
    ("scripted_response", "reason"),
    [
        ("empty", "empty"),
        ("cut", "cut off"),
        ("filtered", "content"),
        ("malformed", "no valid “choices”|empty"),
        ("too_long", "token limit"),
        ("too_large", "Too Large"),
        (Completion("Half an", None), "cut off"),
        (Completion("Half an", "RECITATION"), "RECITATION"),
        (make_completion("<think>Never finished"), "empty"),
    ],
)
def test_unusable_response_is_not_retried(fake, send_text, scripted_response, reason):
    fake.script(scripted_response)
    with pytest.raises(RequestError, match=reason):
        send_text()
    assert len(fake.requests) == 1


@pytest.mark.parametrize(
    "body", [[], {}, {"choices": None}, {"choices": [7]}, {"choices": [{"message": {"content": [1]}}]}]
)
def test_malformed_json_fails_the_request(fake, send_text, body):
    fake.script(Response(200, body))
    with pytest.raises(MalformedResponseError, match=f"{fake.host} has no valid “choices”"):
        send_text()


def test_deeply_nested_json_fails_the_request(fake, send_text):
    fake.script(Response(200, "[" * 10**6, {"content-type": "application/json"}))
    with pytest.raises(MalformedResponseError):
        send_text()


@pytest.mark.parametrize("fake", ["dashscope"], indirect=True)
def test_stream_error_fails_the_request(fake, send_text):
    events = 'data: {"choices": [{"delta": {"content": "1."}}]}\n\ndata: {"error": {"message": "Unsafe"}}\n\n'
    fake.script(Response(200, events, {"content-type": "text/event-stream"}))
    with pytest.raises(RequestError, match="Unsafe"):
        send_text()


@parametrize_dialects
def test_service_errors_are_not_retried(fake, send_text):
    fake.script("no_quota")
    for overrides, error_class, reason in [
        ({}, QuotaExceededError, "quota"),
        ({"api_key": "wrong"}, AuthenticationError, "rejected the API key"),
        ({"model": "retired"}, ServiceError, "does not exist"),
        ({"options": {"colour": "red"}}, ServiceError, "Unknown parameter"),
    ]:
        with pytest.raises(error_class, match=reason):
            send_text(**overrides)
    assert len(fake.requests) == 4


@parametrize_dialects
def test_transient_failures_are_retried(fake, send_text, retry_delays):
    fake.script("rate_limit", "overloaded", "dropped", make_completion("At last"))
    assert send_text().text == "At last"


def test_retry_after_formats(fake, send_text, retry_delays):
    fake.script(
        Response(429, headers={"retry-after": formatdate(time.time() + 100, usegmt=True)}),
        fake.build_error(429, "RESOURCE_EXHAUSTED", "Wait.", {"retryDelay": "45.8s"}),
        Response(429, headers={"retry-after": "26"}),
        Response(503, headers={"retry-after-ms": "1500", "retry-after": "2"}),
    )
    send_text()
    assert 90 < retry_delays[1] <= 110
    for delay, retry_after in zip(retry_delays[2:], (45.8, 26, 1.5), strict=True):
        assert retry_after <= delay <= retry_after * 1.1


def test_retry_delay_elapses(fake, send_text):
    fake.script(Response(429, headers={"retry-after-ms": "300"}))
    send_text()
    assert fake.requests[1].time - fake.requests[0].time >= 0.3


@pytest.mark.parametrize("headers", [{"retry-after": "3600"}, {"x-should-retry": "false"}])
def test_long_or_forbidden_retry_stops_the_job(fake, send_text, retry_delays, headers):
    fake.script(Response(429, headers=headers))
    with pytest.raises(ServiceUnavailableError):
        send_text()
    assert len(fake.requests) == 1


@pytest.mark.parametrize(("status", "error_class"), [(503, ServiceUnavailableError), (500, RequestError)])
def test_exponential_backoff_has_a_limit(fake, send_text, retry_delays, status, error_class):
    fake.always = Response(status)
    with pytest.raises(error_class):
        send_text()
    assert retry_delays == pytest.approx([0, 2, 4, 8, 16, 32], rel=0.11)


def test_timeout_is_not_retried(fake, send_text, retry_delays):
    fake.script(lambda request: time.sleep(1))
    with pytest.raises(RequestError, match=r"timed out after 0\.2 seconds"):
        send_text(timeout=0.2)
    assert retry_delays == [0]


def test_check_does_not_retry(retry_delays):
    with FakeService() as fake:
        client = Client(fake.service())
    with pytest.raises(ServiceUnavailableError, match="cannot be reached"):
        client.check_service()
    assert retry_delays == [0]


@parametrize_dialects
def test_check_detects_ignored_audio(fake):
    client = Client(fake.service())
    assert client.check_service().text == client.check_service("audio").text == "OK"
    fake.accepts_audio = False
    with pytest.raises(ServiceError, match="ignores audio"):
        client.check_service("audio")
