"""Concurrent requests, with cancellation that preserves the responses already paid for."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar, copy_context
from itertools import islice
from threading import Event, Thread
from typing import Any

from modeling.llm.errors import RequestError

_cancel_event: ContextVar[Event] = ContextVar("cancel_event")


class _CancelledError(Exception):
    """The job stopped before this request was sent."""


def wait_unless_cancelled(seconds: float) -> None:
    """Sleep for `seconds`. In a worker thread, abort the call as soon as its job is cancelled."""
    if _cancel_event.get(Event()).wait(seconds):
        raise _CancelledError


def map_concurrently[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], max_workers: int, *, grace_seconds: float = 60
) -> Iterator[tuple[Item, Result | RequestError]]:
    """Apply `function` in threads, and yield (item, result or RequestError) in order of completion.

    Any other exception, including KeyboardInterrupt, cancels the requests not yet sent. Calls in flight
    are still yielded if they complete within `grace_seconds`, and then the exception is raised.
    """
    pending_items, cancelled, result_ready = iter(items), Event(), Event()
    completed: deque[tuple[Item, Any]] = deque()
    fatal_errors: list[BaseException] = []
    running_count = 0

    def process_item(item: Item) -> None:
        _cancel_event.set(cancelled)
        try:
            completed.append((item, function(item)))
        except RequestError as error:
            completed.append((item, error))
        except BaseException as error:
            fatal_errors.append(error)
            cancelled.set()
            completed.append((item, _CancelledError))
        result_ready.set()

    def collect_results() -> Iterator[tuple[Item, Result | RequestError]]:
        nonlocal running_count
        # Unlike Queue.get, this wait consumes nothing, so an interrupt cannot lose a result.
        # The timeout lets Windows deliver the interrupt.
        result_ready.wait(0.1)
        result_ready.clear()
        while completed:
            item, outcome = completed.popleft()
            running_count -= 1
            if outcome is not _CancelledError:
                yield item, outcome

    try:
        while not cancelled.is_set():
            for item in islice(pending_items, max_workers - running_count):
                # A daemon thread does not block process exit if the service hangs.
                Thread(target=copy_context().run, args=(process_item, item), daemon=True).start()
                running_count += 1
            if not running_count:
                return
            yield from collect_results()
    except (Exception, KeyboardInterrupt) as error:
        fatal_errors.append(error)
    finally:
        cancelled.set()
    deadline = time.monotonic() + grace_seconds
    while running_count and time.monotonic() < deadline:
        yield from collect_results()
    raise fatal_errors[0]
