import wave

import numpy as np
import pytest

from modeling.llm.client import Client
from modeling.llm.prompts import PromptBuilder
from modeling.records import Sample
from tests.fake_service import FakeService


@pytest.fixture
def fake(request):
    with FakeService(getattr(request, "param", "gemini")) as service:
        yield service


@pytest.fixture
def client(fake):
    with Client(fake.service()) as client:
        yield client


@pytest.fixture
def send_text(fake):
    """Return a function that sends one text prompt to `fake`, with optional overrides of its settings."""

    def send_text(text="The speaker repeats herself.", **overrides):
        with Client(fake.service(**overrides)) as client:
            return client.send_prompt(PromptBuilder().build_keywords_prompt(text), allowed_hosts=[fake.host])

    return send_text


@pytest.fixture
def retry_delays(monkeypatch):
    """Record the delay before each attempt, without sleeping."""
    seconds = []
    monkeypatch.setattr("modeling.llm.client.wait_unless_cancelled", seconds.append)
    return seconds


@pytest.fixture
def make_sample(tmp_path):
    """Return a function that creates a Sample whose audio is a sine wave."""

    def make_sample(id="zhang-san-AD", seconds=1.0, **fields):
        path = tmp_path / f"{id}.wav"
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes((np.sin(np.arange(int(seconds * 16_000)) / 5) * 9000).astype("<i2").tobytes())
        return Sample(id=id, audio=path, **{"participant": id, "task": "CTD", "label": "AD", **fields})

    return make_sample
