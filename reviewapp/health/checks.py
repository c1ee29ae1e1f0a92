"""Warnings about unsafe settings, for `cogreview check --deploy` and the status page."""

import os
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core import checks
from django.db import OperationalError, connection
from django.utils.translation import gettext as _

from modeling.errors import UserFacingError
from modeling.llm.service import Service
from reviewapp.providers.services.configuration import PREFIXES


@checks.register(checks.Tags.security, deploy=True)
def check_deployment(**_options: Any) -> list[checks.CheckMessage]:
    return [checks.Warning(text, id=f"cogreview.{name}") for name, text in iter_security_warnings()]


def iter_security_warnings() -> Iterator[tuple[str, str]]:
    """Yield the id and message of each warning."""
    if settings.DEMO:
        yield "demo", _("COGREVIEW_DATA_DIR is the demo's folder, whose accounts and data are invented.")
    if not settings.PUBLIC_URL.startswith("https://"):
        yield (
            "https",
            _(
                "COGREVIEW_PUBLIC_URL is not an https:// address, so passwords and recordings would "
                "cross the network unencrypted."
            ),
        )
    if os.name == "posix" and settings.DATA_DIR.stat().st_mode & 0o077:
        yield (
            "folder",
            _("Other users can open COGREVIEW_DATA_DIR. Run: chmod 700 %(path)s")
            % {"path": settings.DATA_DIR},
        )
    if connection.vendor == "postgresql":
        yield from _check_postgresql()
    # Broker messages contain only job ids, so the connection needs no encryption.
    url = urlsplit(settings.REDIS_URL)
    if url.hostname and not url.password and not _is_local_host(url.hostname):
        yield "broker", _("COGREVIEW_BROKER_URL reaches another host without a password.")
    yield from _check_providers()


def _check_postgresql() -> Iterator[tuple[str, str]]:
    try:
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT current_setting('fsync'), current_setting('synchronous_commit'), "
                "current_setting('is_superuser'), current_setting('server_encoding'), datcollate "
                "FROM pg_database WHERE datname = current_database()"
            )
            fsync, synchronous, superuser, encoding, collation = cursor.fetchone()
    except OperationalError as error:
        yield "database", describe_database_error(error)
        return
    if "off" in (fsync, synchronous):
        yield (
            "durability",
            _("PostgreSQL has fsync or synchronous_commit off, so a power cut can lose ratings."),
        )
    if superuser == "on":
        yield (
            "superuser",
            _("COGREVIEW_DATABASE_URL names a superuser. Use a role that owns only this database."),
        )
    if encoding != "UTF8" or collation not in ("C", "POSIX"):
        yield (
            "locale",
            _(
                "The database in COGREVIEW_DATABASE_URL needs encoding UTF8 and locale C, or a seed may deal "
                "other cases here than elsewhere."
            ),
        )
    connection_info = connection.connection.info
    if not connection_info.pgconn.ssl_in_use and not _is_local_host(connection_info.host):
        yield (
            "database_tls",
            _("COGREVIEW_DATABASE_URL reaches another host unencrypted. Add ?sslmode=verify-full"),
        )


def describe_database_error(error: Exception) -> str:
    return _("The database cannot be used: %(reason)s") % {"reason": str(error).partition("\n")[0]}


def _is_local_host(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost" or host.startswith("/")


def _check_providers() -> Iterator[tuple[str, str]]:
    for prefix in sorted(set(chain(*PREFIXES.values()))):
        try:
            service = Service.from_environment(prefix)
        except UserFacingError as error:
            yield "service", str(error)
            continue
        if service is None or service.internal or _is_local_host(service.host):
            continue
        if urlsplit(service.base_url).scheme == "http":
            yield (
                "service_tls",
                _("%(prefix)s_BASE_URL leaves the hospital unencrypted. Use https://") % {"prefix": prefix},
            )
