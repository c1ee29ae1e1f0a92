import logging
import traceback

import pytest

from modeling.errors import UserFacingError
from modeling.llm.client import Client
from modeling.llm.errors import HostNotAllowedError, ServiceError
from modeling.llm.few_shot import classify_sample
from modeling.llm.prompts import PromptBuilder
from modeling.llm.teacher import analyse_recording, distil_analysis
from modeling.llm.text_extraction import extract_keywords, read_category
from modeling.llm.transcription import transcribe_audio
from tests.fake_service import KEY, FakeService, Response

OPERATIONS = {
    "analyse": lambda client, sample, **hosts: analyse_recording(client, sample, PromptBuilder(), **hosts),
    "distil": lambda client, sample, **hosts: distil_analysis(
        client, sample, "分析", PromptBuilder(), **hosts
    ),
    "classify": lambda client, sample, **hosts: classify_sample(client, [], sample, PromptBuilder(), **hosts),
    "keywords": lambda client, _, **hosts: extract_keywords(client, "text", PromptBuilder(), **hosts),
    "category": lambda client, _, **hosts: read_category(
        client, "text", ("HC", "AD"), PromptBuilder(), **hosts
    ),
    "transcribe": lambda client, sample, **hosts: transcribe_audio(client, sample.audio, "zh", **hosts),
}


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_host_must_be_allowed_or_internal(fake, client, make_sample, operation):
    for hosts in ([], ["other.example"], "127.0.0.10"):
        with pytest.raises(HostNotAllowedError, match="no admin has allowed"):
            operation(client, make_sample(), allowed_hosts=hosts)
    assert fake.requests == []
    operation(client, make_sample(), allowed_hosts=[fake.host])
    operation(Client(fake.service(internal_hosts=frozenset([fake.host]))), make_sample(), allowed_hosts=[])
    assert len(fake.requests) == 2


@pytest.mark.parametrize("status", [302, 307, 308])
def test_redirect_is_not_followed(fake, send_text, status):
    with FakeService() as other_server:
        fake.script(Response(status, headers={"location": f"{other_server.url}/chat/completions"}))
        with pytest.raises(ServiceError, match="Redirects"):
            send_text()
        assert other_server.requests == []


@pytest.mark.parametrize("key", [KEY, ""])
def test_openai_and_proxy_variables_are_ignored(fake, send_text, monkeypatch, key):
    fake.key = key
    with FakeService() as other_server:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy", "OPENAI_BASE_URL"):
            monkeypatch.setenv(name, other_server.url.removesuffix("/v1"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.setenv(name, "")
        for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"OPENAI_{name}", "ambient")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Host: ambient\nAuthorization: ambient\nX-Key: ambient")
        send_text()
        assert other_server.requests == []
    [request] = fake.requests
    assert "ambient" not in str(request.headers)
    assert request.headers.get("authorization") == (f"Bearer {key}" if key else None)


@pytest.mark.parametrize("status", [400, 401, 403, 500])
def test_echoed_api_key_is_redacted(fake, send_text, caplog, status):
    caplog.set_level(logging.DEBUG)
    fake.script(fake.build_error(status, "error", f"Refused {KEY}, also known as {KEY[:10]}****{KEY[-4:]}"))
    with pytest.raises(UserFacingError) as error_info:
        send_text(retries=0)
    assert KEY[:10] not in "".join(traceback.format_exception(error_info.value)) + caplog.text
    assert error_info.value.__context__ is None


def test_echoed_patient_speech_is_redacted(fake, send_text):
    patient_speech = "my daughter lives in Wuhan"
    fake.script(fake.build_error(400, "error", f"Bad input: {patient_speech}"))
    with pytest.raises(UserFacingError, match="HTTP 400") as error_info:
        send_text(f"She says {patient_speech}.")
    assert "Wuhan" not in str(error_info.value)
