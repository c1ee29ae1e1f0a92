"""Bulk writes without model instances, on which `bulk_create` spends most of its time."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import batched
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Field, Model

BATCH_SIZE = 500


def insert_rows(table: type[Model], rows: Iterable[Mapping[str, Any]], *, keep_ids: bool = False) -> None:
    """Insert `rows`, whose keys are attribute names such as `case_id`. An omitted field gets its default."""
    connection = connections[DEFAULT_DB_ALIAS]
    fields = [field for field in table._meta.concrete_fields if keep_ids or not field.primary_key]
    table_name, *columns = map(
        connection.ops.quote_name, [table._meta.db_table, *(str(field.column) for field in fields)]
    )
    statement = f"INSERT INTO {table_name} ({', '.join(columns)}) VALUES ({', '.join(['%s'] * len(columns))})"

    def prepare_value(field: Field, value: Any) -> Any:
        return field.get_db_prep_save(field.to_python(value), connection)

    def build_default_factory(field: Field) -> Callable[[], Any]:
        def prepare_default() -> Any:
            return prepare_value(field, field.get_default())

        return prepare_default if callable(field.default) else cache(prepare_default)

    default_factories = {field: build_default_factory(field) for field in fields}
    parameters = (
        [
            prepare_value(field, row[field.attname]) if field.attname in row else get_default()
            for field, get_default in default_factories.items()
        ]
        for row in rows
    )
    with connection.cursor() as cursor:
        for batch in batched(parameters, BATCH_SIZE, strict=False):
            cursor.executemany(statement, batch)
