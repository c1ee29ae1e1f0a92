import os
import subprocess
import sys

import pytest

from modeling.errors import ConfigurationError
from modeling.llm.service import Service


@pytest.fixture
def load_service(monkeypatch):
    """Return a function that loads a Service from the given variables only. It opens no connection."""

    def load_service(internal_hosts="", **settings):
        variables = {"BASE_URL": "https://LLM.example:8443/v1", "MODEL": "m", **settings}
        environment = {f"COGREVIEW_ASR_{name}": value for name, value in variables.items()}
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environment | {"COGREVIEW_INTERNAL_HOSTS": internal_hosts})
            return Service.from_environment("COGREVIEW_ASR")

    return load_service


def test_unconfigured_service_is_none(load_service):
    assert load_service(BASE_URL="", MODEL="") is None


def test_settings_are_parsed_and_key_is_hidden(load_service):
    service = load_service(API_KEY=" secret\n", CONCURRENCY="2", OPTIONS='{"temperature": 0}')
    assert (service.host, service.api_key, service.concurrency) == ("llm.example", "secret", 2)
    assert service.options == {"temperature": 0}
    assert "secret" not in f"{service} {service!r}"


def test_dashscope_dialect_is_inferred_from_url(load_service):
    url = "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"
    assert load_service(BASE_URL=url).dialect == "dashscope"
    assert load_service(BASE_URL=url, DIALECT="openai").dialect == load_service().dialect == "openai"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MODEL", ""),
        ("BASE_URL", ""),
        ("API_KEY", "secret 密钥"),
        ("CONCURRENCY", "0"),
        ("CONCURRENCY", "secret"),
        ("MAX_MB", "nan"),
        ("DIALECT", "secret"),
        ("OPTIONS", '{"model": "secret"}'),
        ("OPTIONS", "[]"),
    ],
)
def test_setting_error_omits_the_value(load_service, name, value):
    with pytest.raises(ConfigurationError, match=f"COGREVIEW_ASR_{name} .*: expected ") as error_info:
        load_service(**{name: value})
    assert "secret" not in str(error_info.value)


@pytest.mark.parametrize(
    "url",
    [
        "https://me:secret@llm.example/v1",
        "https://llm.example/v1?key=secret",
        "https://inside.example\\@secret.example/v1",
        "secret.example/v1",
        "https://secret.example:99999/v1",
    ],
)
def test_invalid_url_error_omits_the_url(load_service, url):
    with pytest.raises(ConfigurationError) as error_info:
        load_service(BASE_URL=url)
    assert "secret" not in str(error_info.value)


@pytest.mark.parametrize(
    ("url", "internal_hosts", "expected"),
    [
        ("http://127.0.0.1:8000/v1", "", False),
        ("http://localhost/v1", "", False),
        ("http://gpu.example:8000/v1", "other, GPU.example", True),
        ("http://gpu.example.outside.example/v1", "gpu.example", False),
        ("http://127.0.0.1:8000/v1", "127.0.0.1:8000", True),
        ("http://127.0.0.1:3000/v1", "127.0.0.1:8000", False),
        ("http://[::1]:8000/v1", "::1", True),
    ],
)
def test_only_listed_hosts_are_internal(load_service, url, internal_hosts, expected):
    assert load_service(internal_hosts, BASE_URL=url).internal is expected


def test_settings_and_prompts_do_not_import_openai():
    code = "import sys, modeling.llm.service, modeling.llm.prompts; sys.exit('openai' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
