"""Rewrite the database's files, in which a deleted row otherwise stays readable."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from time import monotonic, sleep

from django.db import OperationalError, connection

from reviewapp.core.db.sql import execute_sql

# How long to retry while another connection, such as a backup, reads an older snapshot.
READER_TIMEOUT_SECONDS = 10
# Writers wait behind a pending lock request, so each attempt is short, and they run between attempts.
LOCK_TIMEOUT_MS = 200
RETRY_INTERVAL_SECONDS = 0.3
# SQLite then copies the result back, which takes about as long again and cannot be interrupted.
REWRITE_TIMEOUT_SECONDS = 0.7
# A database of this size is rewritten well within the timeout, unless the machine is overloaded.
SMALL_DATABASE_BYTES = 16 * 2**20


def enable_secure_delete() -> None:
    """Make SQLite overwrite the rows that this connection deletes."""
    if connection.vendor == "sqlite":
        execute_sql("PRAGMA secure_delete = ON")


def compact_database(*, may_block_writers: bool) -> bool:
    """Rewrite the database. Return False if an older snapshot stays open or the disk is full.

    Unless `may_block_writers`, also return False if a rewrite exceeds REWRITE_TIMEOUT_SECONDS.
    """
    compact = _compact_sqlite if connection.vendor == "sqlite" else _compact_postgresql
    try:
        return compact(may_block_writers)
    except OperationalError:
        return False


def _compact_sqlite(may_block_writers: bool) -> bool:
    if not _retry(_truncate_wal):
        return False
    is_small = execute_sql("PRAGMA page_count") * execute_sql("PRAGMA page_size") <= SMALL_DATABASE_BYTES
    # The first call comes after VACUUM has acquired the write lock.
    get_deadline = cache(lambda: monotonic() + REWRITE_TIMEOUT_SECONDS)
    if not (may_block_writers or is_small):
        connection.connection.set_progress_handler(lambda: monotonic() > get_deadline(), 1000)
    try:
        execute_sql("VACUUM")
    finally:
        connection.connection.set_progress_handler(None, 0)
    sleep(RETRY_INTERVAL_SECONDS)
    return _retry(_truncate_wal)


def _truncate_wal() -> bool:
    # PASSIVE copies the pages without the write lock. TRUNCATE holds it while waiting for readers.
    execute_sql("PRAGMA wal_checkpoint(PASSIVE)")
    with _override_setting("busy_timeout", LOCK_TIMEOUT_MS):
        return not execute_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _compact_postgresql(may_block_writers: bool) -> bool:
    # VACUUM keeps every row that an older snapshot can see.
    older_snapshots = (
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
        "AND pid <> pg_backend_pid() AND backend_type = 'client backend' "
        "AND age(backend_xmin) >= age(%s::xid)"
    )
    transaction_id = execute_sql("SELECT pg_current_xact_id()::xid::text")
    if not _retry(lambda: not execute_sql(older_snapshots, transaction_id)):
        return False
    timeout_ms = 0 if may_block_writers else int(2000 * REWRITE_TIMEOUT_SECONDS)
    tables = connection.introspection.django_table_names(only_existing=True)
    with (
        _override_setting("lock_timeout", LOCK_TIMEOUT_MS),
        _override_setting("statement_timeout", timeout_ms),
    ):
        # Continue after a failure, so that one large table does not keep the others from being rewritten.
        failed_tables = [table for table in tables if not _rewrite_table(table)]
    return not failed_tables


def _rewrite_table(table: str) -> bool:
    def run_statement(command: str) -> bool:
        started_at = monotonic()
        try:
            execute_sql(f"{command} {connection.ops.quote_name(table)}")
        except OperationalError as error:
            if getattr(error.__cause__, "sqlstate", None) != "55P03":  # lock_not_available
                raise
            return False
        finally:
            # Let the queued writers finish, so that none waits for several tables in succession.
            sleep(monotonic() - started_at)
        return True

    with suppress(OperationalError):
        # ANALYZE replaces the sample values in the planner's statistics.
        return all(_retry(partial(run_statement, command)) for command in ("VACUUM FULL", "ANALYZE"))
    return False


def _retry(attempt: Callable[[], bool]) -> bool:
    """Call `attempt` until it returns True, for up to READER_TIMEOUT_SECONDS."""
    deadline = monotonic() + READER_TIMEOUT_SECONDS
    while not attempt():
        if monotonic() > deadline:
            return False
        sleep(RETRY_INTERVAL_SECONDS)
    return True


@contextmanager
def _override_setting(name: str, value: int) -> Iterator[None]:
    read, write = ("PRAGMA", "PRAGMA") if connection.vendor == "sqlite" else ("SHOW", "SET")
    previous = execute_sql(f"{read} {name}")
    execute_sql(f"{write} {name} = {value}")
    try:
        yield
    finally:
        execute_sql(f"{write} {name} = '{previous}'")
