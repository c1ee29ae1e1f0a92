"""Keep users signed in: a session stores the dotted path of its authentication backend, which has moved."""

from typing import Any

from django.apps.registry import Apps
from django.contrib.auth import BACKEND_SESSION_KEY
from django.contrib.sessions.backends.db import SessionStore
from django.db import migrations


def update_backend_path(apps: Apps, schema_editor: Any) -> None:
    store = SessionStore()
    for session in apps.get_model("sessions", "Session").objects.all():
        data = store.decode(session.session_data)
        if BACKEND_SESSION_KEY in data:
            data[BACKEND_SESSION_KEY] = "reviewapp.accounts.authentication.PasswordBackend"
            session.session_data = store.encode(data)
            session.save(update_fields=["session_data"])


class Migration(migrations.Migration):
    dependencies = [("reviewapp", "0004_flag_scope"), ("sessions", "0001_initial")]

    operations = [migrations.RunPython(update_backend_path, migrations.RunPython.noop)]
