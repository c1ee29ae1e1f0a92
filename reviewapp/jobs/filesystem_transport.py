"""Kombu's filesystem transport, with atomic writes.

The stock transport writes each message in place, and a truncated file crashes the worker that reads it.
`_put` and `_get` are the methods that every Kombu virtual transport implements.
"""

import time
import uuid
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem, virtual
from kombu.utils.json import dumps, loads

from modeling.storage import write_file_atomically


class Channel(filesystem.Channel):
    # Messages are routed directly to a queue, so the exchange table stays in memory.
    supports_fanout = False
    get_table = virtual.Channel.get_table

    def _put(self, queue: str, payload: Any, **_options: Any) -> None:  # type: ignore[override]
        file_name = f"{time.time_ns()}_{uuid.uuid4().hex}.{queue}.msg"
        write_file_atomically(Path(self.data_folder_out, file_name), dumps(payload).encode())

    def _get(self, queue: str, timeout: Any = None) -> Any:
        for path in sorted(Path(self.data_folder_in).glob(f"*.{queue}.msg")):
            # Skip a file that another worker consumed. Discard a corrupt one: its job is requeued when stale.
            with suppress(OSError, ValueError):
                message = path.read_bytes()
                path.unlink()
                return loads(message)
        raise Empty


class Transport(filesystem.Transport):
    Channel = Channel
