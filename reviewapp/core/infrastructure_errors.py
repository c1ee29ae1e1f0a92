"""User-facing messages for a full disk and an unavailable database."""

import errno
import sqlite3
from http import HTTPStatus

from django.db import InterfaceError, OperationalError
from django.utils.translation import gettext as _

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
POSTGRESQL_DISK_FULL = "53100"


def describe_infrastructure_error(error: BaseException | None) -> tuple[HTTPStatus, str] | None:
    """Return the HTTP status and message for `error`, or None if it has another cause."""
    # The session middleware wraps database errors, so follow the exception chain.
    while error:
        if _is_disk_full(error):
            return HTTPStatus.INSUFFICIENT_STORAGE, get_disk_full_message()
        if isinstance(error, OperationalError | InterfaceError) and not _is_disk_full(error.__cause__):
            return HTTPStatus.SERVICE_UNAVAILABLE, _(
                "The database is not answering, so this step was not completed. Try again in a minute."
            )
        error = error.__cause__ or error.__context__
    return None


def get_disk_full_message() -> str:
    return _(
        "The server's disk is full or cannot be written to, so this was not saved. "
        "Try again once your admin has made room."
    )


def _is_disk_full(error: BaseException | None) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR"))
    return (
        getattr(error, "errno", None) in DISK_FULL_ERRNOS
        or getattr(error, "sqlstate", "") == POSTGRESQL_DISK_FULL
    )
