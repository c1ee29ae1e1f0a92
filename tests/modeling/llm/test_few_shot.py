from collections import Counter
from dataclasses import replace

import pytest

from modeling.errors import InvalidStateError
from modeling.labels import BINARY, CLASSES
from modeling.llm.client import Client
from modeling.llm.errors import RequestError
from modeling.llm.few_shot import classify_sample, draw_examples
from modeling.llm.prompts import PromptBuilder
from tests.fake_service import DIALECTS, make_completion

ALLOW_FAKE_HOST = {"allowed_hosts": ["127.0.0.1"]}
SECONDS = {"HC": 1, "MCI": 2, "AD": 3}


@pytest.fixture
def train(make_sample):
    """In each class, one participant has three recordings and another has one."""
    return [
        make_sample(f"{label}{index}", SECONDS[label], label=label, participant=f"{label}{index > 0}")
        for label in CLASSES
        for index in range(4)
    ]


def test_draws_two_participants_per_class(train):
    draws = [draw_examples(train, seed) for seed in range(20)]
    for examples in draws:
        assert Counter(example.label for example in examples) == dict.fromkeys(CLASSES, 2)
        assert len({example.participant for example in examples}) == 6
    assert draws[7] == draw_examples(train[::-1], 7)
    assert len({frozenset(examples) for examples in draws}) > 5


def test_requires_two_recordings_per_class(train):
    assert len(set(draw_examples([replace(sample, participant="1") for sample in train], 1))) == 6
    with pytest.raises(InvalidStateError, match="of AD, but found 1"):
        draw_examples(train[:9], 1)


@pytest.mark.slow
@pytest.mark.parametrize("fake", DIALECTS, indirect=True)
def test_request_omits_the_true_label(fake, client, make_sample, train):
    examples = draw_examples(train, 1)
    for true_label in ("HC", "AD"):
        # The fake service returns the label of the example with the closest duration.
        label, _response = classify_sample(
            client, examples, make_sample(seconds=2.1, label=true_label), PromptBuilder(), **ALLOW_FAKE_HOST
        )
        assert label == "MCI"
    assert fake.requests[0].seconds == pytest.approx([*(SECONDS[example.label] for example in examples), 2.1])
    assert fake.requests[0].raw == fake.requests[1].raw


def test_binary_sample_excludes_mci(fake, client, make_sample, train):
    fake.script(make_completion("MCI"))
    label, response = classify_sample(
        client, draw_examples(train, 1), make_sample(classes=BINARY), PromptBuilder(), **ALLOW_FAKE_HOST
    )
    assert (label, response.text, len(fake.requests[0].audio)) == (None, "MCI", 5)


def test_size_limit_covers_all_recordings(fake, make_sample, train):
    examples = draw_examples(train, 1)
    fake.max_bytes = 150_000
    classify_sample(Client(fake.service()), examples, make_sample(), PromptBuilder(), **ALLOW_FAKE_HOST)
    assert sum(fake.requests[0].seconds) > 13
    with pytest.raises(RequestError, match="minutes"):
        classify_sample(
            Client(fake.service(max_mb=0.04)), examples, make_sample(), PromptBuilder(), **ALLOW_FAKE_HOST
        )


def test_rejects_participant_in_examples(client, train):
    examples = draw_examples(train, 1)
    with pytest.raises(RequestError, match="among the examples"):
        classify_sample(client, examples, examples[0], PromptBuilder(), **ALLOW_FAKE_HOST)
