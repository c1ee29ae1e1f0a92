import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db import OperationalError, transaction
from django.db.backends.postgresql import base
from psycopg.pq import TransactionStatus
from psycopg.types.json import Jsonb, JsonbDumper
from psycopg.types.string import StrDumperUnknown

TIMEOUT_SECONDS = 30
WRITE_LOCK_ID = int.from_bytes(b"cogrevw")
# TCP keepalives release the write lock if a client's host fails during a transaction.
SESSION_SETTINGS_SQL = f"""
    SET lock_timeout = '{TIMEOUT_SECONDS}s'; SET default_transaction_isolation = 'read committed';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 3; SET tcp_keepalives_count = 3
"""


class NulReplacingTextDumper(StrDumperUnknown):
    """Replace NUL with U+FFFD, because PostgreSQL rejects NUL in values and query parameters."""

    def dump(self, obj: str) -> Any:
        return super().dump(obj.replace("\0", "\ufffd"))


class NulReplacingJsonDumper(JsonbDumper):
    def dump(self, obj: Any) -> Any:
        return re.sub(rb"(?<!\\)((?:\\\\)*)\\u0000", rb"\1\\ufffd", super().dump(obj) or b"")


class DatabaseWrapper(base.DatabaseWrapper):
    # SQLite enforces no length or 32-bit limit, and its backups must restore here.
    data_types = base.DatabaseWrapper.data_types | {
        "CharField": "varchar",
        "SlugField": "varchar",
        "PositiveIntegerField": "bigint",
    }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.execute_wrappers.append(self._lock_autocommit_write)

    def init_connection_state(self) -> None:
        super().init_connection_state()
        self.connection.adapters.register_dumper(str, NulReplacingTextDumper)
        self.connection.adapters.register_dumper(Jsonb, NulReplacingJsonDumper)
        self.connection.execute(SESSION_SETTINGS_SQL)

    def set_autocommit(self, autocommit: bool, *args: Any, **kwargs: Any) -> None:
        """Acquire the write lock when an outermost `atomic` begins, so that check-then-write is race-free."""
        super().set_autocommit(autocommit, *args, **kwargs)
        if not autocommit:
            try:
                with self.wrap_database_errors:
                    self.connection.execute("SELECT pg_advisory_xact_lock(%s)", [WRITE_LOCK_ID])
            except BaseException:
                self.close()  # `atomic` was not entered, so it will not roll back
                raise

    def _lock_autocommit_write(self, execute: Callable[..., Any], sql: Any, *args: Any) -> Any:
        """Wrap a write outside `atomic` in a transaction, so that it also acquires the write lock."""
        if self.in_atomic_block or not str(sql).startswith(("INSERT", "UPDATE", "DELETE")):
            return execute(sql, *args)
        with transaction.atomic(self.alias):
            return execute(sql, *args)

    def close_if_health_check_failed(self) -> None:
        """Reconnect between transactions, for up to TIMEOUT_SECONDS.

        Django's own health check runs once per request, and never in a job.
        """
        if self.connection is None or not self.connection.autocommit:
            return
        if self.connection.info.transaction_status == TransactionStatus.INTRANS or self.is_usable():
            return
        self.close()
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with suppress(OperationalError):
                return self.ensure_connection()
            time.sleep(0.2)
