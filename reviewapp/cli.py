"""The `cogreview` command."""

import os
import sys

from django.core.management import execute_from_command_line
from django.db import OperationalError

from reviewapp.core.configuration.data_directory import get_data_directory, switch_to_demo


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "reviewapp.settings"
    os.environ.setdefault("COGREVIEW_MODELS_DIR", str(get_data_directory() / "models"))
    # All that is written may hold patient data, except models, which are often fetched for another user.
    if sys.argv[1:2] != ["download_models"]:
        os.umask(0o077)
    if sys.argv[1:2] == ["demo"]:
        switch_to_demo()
    # Some consoles cannot show Chinese.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        execute_from_command_line(["cogreview", *sys.argv[1:]])
    except OperationalError as error:
        if "--traceback" in sys.argv:
            raise
        from reviewapp.health.checks import describe_database_error  # needs Django to be set up

        sys.exit(describe_database_error(error))
