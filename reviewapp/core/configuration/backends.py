"""Database and broker settings. Without a URL, each uses files in the data directory."""

from pathlib import Path
from typing import Any


def build_database_settings(url: str, data_directory: Path) -> dict[str, Any]:
    return (_build_postgresql_settings(url) if url else _build_sqlite_settings(data_directory)) | {
        "CONN_MAX_AGE": None
    }


def _build_sqlite_settings(data_directory: Path) -> dict[str, Any]:
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": data_directory / "db.sqlite3",
        "OPTIONS": {
            # Writers wait for the lock instead of failing, and a commit is durable when it returns.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON;",
        },
    }


def _build_postgresql_settings(url: str) -> dict[str, Any]:
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    try:
        options = conninfo_to_dict(url)
        name = options.pop("dbname")
    except ProgrammingError, KeyError:
        # psycopg's message would contain the password.
        raise SystemExit(
            "COGREVIEW_DATABASE_URL must look like postgresql://user:password@host/name"
        ) from None
    timeouts = {"connect_timeout": 10, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
    return {"ENGINE": "reviewapp.core.db.postgresql", "NAME": name, "OPTIONS": timeouts | options}


def build_broker_settings(url: str, data_directory: Path) -> tuple[str, dict[str, Any]]:
    """Return Celery's broker URL and transport options."""
    if not url:
        directories = dict.fromkeys(
            ("data_folder_in", "data_folder_out", "control_folder"), str(data_directory / "queue")
        )
        return "filesystem://localhost", {**directories, "polling_interval": 0.1}
    if not url.startswith(("redis://", "rediss://")):
        raise SystemExit("COGREVIEW_BROKER_URL must look like redis://:password@host:6379/0")
    # Short timeouts: if the broker is down, `requeue_stale_jobs` sends the job later.
    return url, {"max_retries": 0, "socket_connect_timeout": 2, "socket_timeout": 5, "socket_keepalive": True}
