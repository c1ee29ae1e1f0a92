import signal
import threading
import time
from contextvars import ContextVar

import pytest

from modeling.llm.errors import RequestError, ServiceError
from modeling.llm.pool import map_concurrently, wait_unless_cancelled
from tests.fake_service import Response


def test_concurrency_limit():
    barrier, running, counts = threading.Barrier(3, timeout=10), set(), []

    def process_item(item):
        running.add(item)
        barrier.wait()
        counts.append(len(running))
        time.sleep(0.02)
        running.remove(item)
        return item * 2

    assert dict(map_concurrently(process_item, range(9), 3)) == {item: item * 2 for item in range(9)}
    assert max(counts) == 3


def test_request_error_does_not_stop_other_items(fake, send_text):
    fake.always = lambda request: "filtered" if "second" in request.text else None
    outcomes = dict(map_concurrently(send_text, ["first", "second", "third"], 2))
    failed = {item: isinstance(outcome, RequestError) for item, outcome in outcomes.items()}
    assert failed == {"first": False, "second": True, "third": False}


@pytest.mark.parametrize("error", [ServiceError, ZeroDivisionError])
def test_fatal_error_yields_calls_in_flight(error):
    started, yielded = [], []

    def process_item(item):
        started.append(item)
        if item == 1:
            raise error
        time.sleep(0.2)
        return "paid"

    with pytest.raises(error):
        for outcome in map_concurrently(process_item, range(100), 2):
            yielded.append(outcome)
    assert (sorted(started), yielded) == ([0, 1], [(0, "paid")])


def test_authentication_error_cancels_retries(fake, send_text):
    fake.script(Response(429, headers={"retry-after": "30"}), "wrong_key")
    start = time.monotonic()
    with pytest.raises(ServiceError, match="key"):
        list(map_concurrently(send_text, "abcdef", 2))
    assert len(fake.requests) == 2
    assert time.monotonic() - start < 10


def test_interrupt_yields_calls_in_flight():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background process inherits SIG_IGN
    yielded = []

    def process_item(item):
        time.sleep(0.1)
        signal.raise_signal(signal.SIGINT)
        time.sleep(0.1)
        return "paid"

    with pytest.raises(KeyboardInterrupt):
        for outcome in map_concurrently(process_item, range(100), 1):
            yielded.append(outcome)
    assert yielded == [(0, "paid")]


def test_grace_period_expires():
    release = threading.Event()
    start = time.monotonic()
    with pytest.raises(ZeroDivisionError):
        list(map_concurrently(lambda item: 1 / item and release.wait(30), [1, 0], 2, grace_seconds=0.1))
    release.set()
    assert time.monotonic() - start < 10


def test_closing_the_iterator_cancels_delays():
    sent, finished = [], threading.Event()

    def process_item(seconds):
        if seconds:
            try:
                wait_unless_cancelled(seconds)
                sent.append(seconds)
            finally:
                finished.set()

    for _outcome in map_concurrently(process_item, [0, 30], 2):
        break
    assert finished.wait(10)
    assert sent == []


def test_workers_inherit_context_variables():
    language = ContextVar("language", default="en")
    language.set("zh")
    assert list(map_concurrently(lambda item: language.get(), [1], 1)) == [(1, "zh")]
