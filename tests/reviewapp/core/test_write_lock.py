"""The advisory lock that serializes writers on PostgreSQL. test_database.py covers its effect on races."""

import psycopg
import pytest
from django.db import OperationalError, connection, transaction

from reviewapp.core.db.postgresql.base import WRITE_LOCK_ID
from reviewapp.models import AuditEvent

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="needs TEST_DATABASE_URL")


@pytest.fixture
def other_session():
    parameters = connection.settings_dict
    with psycopg.connect(dbname=parameters["NAME"], autocommit=True, **parameters["OPTIONS"]) as session:
        yield session


def is_locked(session):
    return not session.execute("SELECT pg_try_advisory_xact_lock(%s)", [WRITE_LOCK_ID]).fetchone()[0]


@pytest.mark.parametrize("rollback", [False, True])
def test_held_until_transaction_ends(other_session, rollback):
    with transaction.atomic():
        assert is_locked(other_session)
        transaction.set_rollback(rollback)
    assert not is_locked(other_session)


def test_timeout_blocks_writes_but_not_reads(other_session):
    with other_session.transaction():
        assert not is_locked(other_session)  # acquires it
        with connection.cursor() as cursor:
            cursor.execute("SET lock_timeout = '50ms'")
        assert AuditEvent.objects.count() == 0
        with pytest.raises(OperationalError, match="lock timeout"):
            AuditEvent.objects.create(action="blocked")
    AuditEvent.objects.create(action="retried")
    assert list(AuditEvent.objects.values_list("action", flat=True)) == ["retried"]
