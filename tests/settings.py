"""The real settings, on a data folder that lasts as long as the test run."""

import os
import tempfile

_directory = tempfile.TemporaryDirectory(prefix="cogreview-test-", ignore_cleanup_errors=True)
os.environ["COGREVIEW_DATA_DIR"] = _directory.name
# Messages are compared in English. The browser tests run a server of their own, in Chinese.
os.environ["COGREVIEW_LANGUAGE"] = "en"
# Never a real site's servers. `make test-postgresql` provides a database.
os.environ["COGREVIEW_DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", "")
os.environ["COGREVIEW_BROKER_URL"] = ""

from reviewapp.settings import *  # noqa: E402, F403

if not DATABASE_URL:  # noqa: F405
    # A file, since a job's heartbeat needs a connection of its own.
    DATABASES["default"]["TEST"] = {"NAME": f"{_directory.name}/test.sqlite3"}  # noqa: F405
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
