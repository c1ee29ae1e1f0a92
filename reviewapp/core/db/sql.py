from typing import Any

from django.db import connection


def execute_sql(sql: str, *parameters: Any) -> Any:
    """Execute `sql` and return the first column of its first row, or None if there is none."""
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        row = cursor.fetchone() if cursor.description else None
    return row[0] if row else None
