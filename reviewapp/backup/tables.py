"""Dump and load tables as JSONL, through the migration state so that an older schema can be rebuilt."""

import json
from base64 import b64encode
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from django.apps.registry import Apps
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.db import DataError, IntegrityError, connection, models
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from reviewapp.core.db import bulk
from reviewapp.core.db.sql import execute_sql

# These are recreated by `migrate`, contain credentials, or describe running processes.
EXCLUDED_APPS = {"auth", "contenttypes", "sessions", "authtoken"}
EXCLUDED_TABLES = {"reviewapp.worker"}
BATCH_SIZE = 200

Table = type[models.Model]


def get_schema() -> tuple[list[tuple[str, str]], list[Table]]:
    """Return the applied migrations and the tables that a backup includes."""
    loader = MigrationLoader(connection)
    applied = sorted(key for key in loader.applied_migrations if key in loader.graph.nodes)
    migrations = [(app, name) for app, name in applied if app not in EXCLUDED_APPS]
    return migrations, _get_included_tables(loader.project_state(applied).apps)


def _get_included_tables(apps: Apps) -> list[Table]:
    return [
        table
        for table in apps.get_models(include_auto_created=True)
        if table._meta.app_label not in EXCLUDED_APPS and table._meta.label_lower not in EXCLUDED_TABLES
    ]


def get_table_filename(table: Table) -> str:
    return f"tables/{table._meta.label_lower}.jsonl"


def dump_table(table: Table, file: IO[bytes]) -> None:
    # Django's own serializers drop microseconds, and can load only the newest schema.
    encode = json.JSONEncoder(ensure_ascii=False, default=_encode_value).encode
    for row in table._base_manager.order_by("pk").values().iterator(BATCH_SIZE):
        file.write(f"{encode(row)}\n".encode(errors="backslashreplace"))


def _encode_value(value: Any) -> str:
    return b64encode(value).decode() if isinstance(value, bytes) else str(value)


def get_last_id(table: Table) -> int:
    """Return the highest id ever assigned. Ids must not be reused, because audit events reference them."""
    if not isinstance(table._meta.pk, models.AutoField):
        return 0
    if connection.vendor == "sqlite":
        return execute_sql("SELECT seq FROM sqlite_sequence WHERE name = %s", table._meta.db_table) or 0
    query = "SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, %s))"
    return execute_sql(query, table._meta.db_table, table._meta.pk.column) or 0


def replace_all_tables(migrations: list[list[str]], last_ids: dict[str, int], directory: Path) -> None:
    """Recreate the schema at `migrations`, load it and migrate it forward. Call inside a transaction."""
    targets = [(app, name) for app, name in migrations]
    if not set(targets) <= set(MigrationLoader(None).disk_migrations):
        raise build_version_error()
    _drop_tables()
    tables = _get_included_tables(MigrationExecutor(connection).migrate(targets).apps)
    if not set(last_ids) <= {get_table_filename(table) for table in tables}:
        raise build_version_error()
    connection.check_constraints()  # PostgreSQL then defers them again, so tables load in any order.
    try:
        for table in tables:
            if (name := get_table_filename(table)) in last_ids:
                _load_table(table, directory / name)
                _set_id_sequence(table, last_ids[name])
        connection.check_constraints()
    except (IntegrityError, DataError, ValidationError, ValueError, RecursionError) as error:
        # The exception's message may contain patient data.
        raise InvalidInputError(
            _("The backup's rows do not fit this database (%(name)s).") % {"name": type(error).__name__}
        ) from None
    with connection.execute_wrapper(_check_constraints_before_ddl):
        call_command("migrate", verbosity=0, skip_checks=True)


def _check_constraints_before_ddl(execute: Callable[..., Any], sql: Any, *args: Any) -> Any:
    """PostgreSQL cannot alter a table with pending deferred checks, which a data migration leaves."""
    if connection.vendor == "postgresql" and str(sql).lstrip().startswith(("ALTER", "CREATE", "DROP")):
        connection.check_constraints()
    return execute(sql, *args)


def build_version_error() -> InvalidInputError:
    return InvalidInputError(
        _("This backup was made by a newer or different release of CogReview. Install that release.")
    )


def _drop_tables() -> None:
    django_tables = connection.introspection.django_table_names(only_existing=True)
    with connection.schema_editor() as editor:
        for name in {*django_tables, "django_migrations"} & set(connection.introspection.table_names()):
            editor.execute(editor.sql_delete_table % {"table": editor.quote_name(name)})


def _load_table(table: Table, path: Path) -> None:
    columns = {field.attname for field in table._meta.concrete_fields}

    def parse_row(line: bytes) -> dict[str, Any]:
        if not columns.issuperset(row := json.loads(line)):
            raise build_version_error()
        return row

    execute_sql(f"DELETE FROM {connection.ops.quote_name(table._meta.db_table)}")  # Seeded by a migration.
    with path.open("rb") as lines:
        bulk.insert_rows(table, map(parse_row, lines), keep_ids=True)


def _set_id_sequence(table: Table, last_id: int) -> None:
    if not last_id:
        return
    name = table._meta.db_table
    if connection.vendor == "sqlite":
        execute_sql("DELETE FROM sqlite_sequence WHERE name = %s", name)
        execute_sql("INSERT INTO sqlite_sequence (name, seq) VALUES (%s, %s)", name, last_id)
    else:
        execute_sql("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", name, table._meta.pk.column, last_id)
