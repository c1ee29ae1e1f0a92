"""Text requests against `transformers serve`, an independent OpenAI-compatible server."""

import os
import socket
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from huggingface_hub import snapshot_download

from modeling.labels import CLASSES
from modeling.llm.client import Client
from modeling.llm.errors import RequestError, ServiceError
from modeling.llm.prompts import PromptBuilder
from modeling.llm.service import Service
from modeling.llm.text_extraction import extract_keywords, read_category

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ALLOW_FAKE_HOST = {"allowed_hosts": ["127.0.0.1"]}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    try:
        model_directory = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    except OSError:
        pytest.skip(f"{MODEL} cannot be downloaded")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    log_path = tmp_path_factory.mktemp("serve") / "log"
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", model_directory]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    with (
        log_path.open("w") as output,
        subprocess.Popen(command, env=environment, stdout=output, stderr=output) as server,
    ):
        try:
            deadline = time.monotonic() + 180
            while not is_listening(port):
                assert server.poll() is None and time.monotonic() < deadline, log_path.read_text()
                time.sleep(0.2)
            options = {"temperature": 0, "max_tokens": 24}
            yield Service(
                base_url=f"http://127.0.0.1:{port}/v1", model=model_directory, options=options, retries=0
            )
        finally:
            server.terminate()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("dialect", ["openai", "dashscope"])
def test_plain_and_streamed_responses(service, dialect):
    prompts = PromptBuilder({"en.keywords": "{text}"})
    client = Client(replace(service, dialect=dialect))
    response = client.send_prompt(
        prompts.build_keywords_prompt("What is the capital of France?"), **ALLOW_FAKE_HOST
    )
    assert "Paris" in response.text
    assert "SmolLM2" in response.model
    assert response.prompt_tokens > response.completion_tokens > 0


def test_category_extraction(service):
    # A model of this size can repeat a sentence, but cannot follow the default prompt.
    prompts = PromptBuilder({"en.category": "The classes are {classes}.\n\nRepeat this sentence: {text}"})
    label, response = read_category(
        Client(service), "The speaker has dementia.", CLASSES, prompts, **ALLOW_FAKE_HOST
    )
    assert label == "AD", response.text


def test_token_limit_fails_the_request(service):
    client = Client(replace(service, options={"max_tokens": 1}))
    with pytest.raises(RequestError, match="cut off"):
        extract_keywords(client, "The speaker pauses often.", PromptBuilder(), **ALLOW_FAKE_HOST)


@pytest.mark.parametrize("overrides", [{"model": "other"}, {"options": {"colour": "red"}}])
def test_invalid_setting_stops_the_job(service, overrides):
    with pytest.raises(ServiceError, match="reported an error"):
        Client(replace(service, **overrides)).check_service()


def test_check_detects_ignored_audio(service):
    with pytest.raises(ServiceError, match="ignores audio"):
        Client(replace(service, options={"max_tokens": 1})).check_service("audio")
