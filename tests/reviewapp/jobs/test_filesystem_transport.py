from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import Empty

import pytest
from kombu import Connection

from reviewapp.core.configuration import backends
from reviewapp.jobs.filesystem_transport import Transport


@pytest.fixture
def open_queue(tmp_path):
    (tmp_path / "queue").mkdir()
    url, options = backends.build_broker_settings("", tmp_path)

    @contextmanager
    def open_by_name(name="quick"):
        with (
            Connection(url, transport=Transport, transport_options=options) as connection,
            connection.SimpleQueue(name, no_ack=True) as queue,
        ):
            yield queue

    return open_by_name


def drain_queue(queue):
    payloads = []
    with suppress(Empty):
        while True:
            payloads.append(queue.get_nowait().payload)
    return payloads


def test_fifo_per_queue(open_queue):
    with open_queue("quick") as quick, open_queue("long") as long:
        for number in range(10):
            (long if number % 2 else quick).put(number)
        assert (drain_queue(quick), drain_queue(long)) == ([0, 2, 4, 6, 8], [1, 3, 5, 7, 9])


@pytest.mark.parametrize("size", [0, 20])
def test_discards_truncated_message(open_queue, tmp_path, size):
    with open_queue() as queue:
        queue.put("first")
        [path] = (tmp_path / "queue").glob("*.msg")
        path.write_bytes(path.read_bytes()[:size])
        queue.put("second")
        assert (drain_queue(queue), path.exists()) == (["second"], False)


def test_concurrent_consumers_get_each_message_once(open_queue):
    def consume(_index):
        with open_queue() as queue:
            return drain_queue(queue)

    with open_queue() as queue, ThreadPoolExecutor(4) as pool:
        for number in range(100):
            queue.put(number)
        assert sorted(number for batch in pool.map(consume, range(4)) for number in batch) == list(range(100))
