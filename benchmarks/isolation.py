"""Measure a call in a new process, which isolates its peak memory. Requires Linux."""

import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple


class Measurement(NamedTuple):
    result: Any
    # Excludes interpreter startup and imports.
    seconds: float
    peak_mib: int


def measure_in_subprocess(function: Callable, *arguments: object) -> Measurement:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measure_call, function, *arguments).result()


def _measure_call(function: Callable, *arguments: object) -> Measurement:
    start_time = time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - start_time
    # getrusage() would count the parent's peak too.
    [kib] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return Measurement(result, seconds, int(kib) // 1024)
