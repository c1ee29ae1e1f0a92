"""Real PostgreSQL and Redis servers that belong to one test run, on loopback.

`python -m tests.services COMMAND...` runs a command with TEST_DATABASE_URL set to such a database.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
import redis

# Debian keeps some programs off the PATH, and the virtual environment need not be active.
EXTRA_PATH_DIRECTORIES = [
    Path(sys.executable).parent,
    "/usr/sbin",
    *Path("/usr/lib/postgresql").glob("*/bin"),
]
PATH = os.pathsep.join([os.environ["PATH"], *map(str, EXTRA_PATH_DIRECTORIES)])


def find_program(name):
    """Return the path of program `name`. If it is missing, skip the test, except in CI."""
    result = shutil.which(name, path=PATH)
    if not result and not os.environ.get("CI"):
        pytest.skip(f"{name} is not installed")
    assert result, f"{name} is not installed"
    return result


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.1)
    return result


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def create_database(server_url):
    """Create an empty database on the server at `server_url`, and return its URL."""
    name = f"site_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server_url.rpartition('/')[0]}/{name}"


class Service:
    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_error):
        self.stop()


class PostgreSQL(Service):
    def __init__(self, *options):
        self.control, self.options = find_program("pg_ctl"), options
        self.port, password = find_free_port(), uuid.uuid4().hex
        self.url = f"postgresql://postgres:{password}@127.0.0.1:{self.port}/postgres"
        self.directory = Path(tempfile.mkdtemp(prefix="cogreview-postgresql-"))
        (self.directory / "password").write_text(password)
        self.user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None  # it refuses root
        if self.user:
            shutil.chown(self.directory, self.user)
        self._run_pg_ctl("init", "-o", "-U postgres -A scram-sha-256 --pwfile password -E UTF8 --locale C -N")

    def _run_pg_ctl(self, *arguments):
        command = [self.control, "--silent", "--pgdata", "data", *arguments]
        subprocess.run(command, cwd=self.directory, user=self.user, check=True)

    def start(self):
        self._run_pg_ctl(
            "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k '' {' '.join(self.options)}"
        )

    def stop(self, mode="fast"):
        """The mode "immediate" is a crash."""
        self._run_pg_ctl("stop", "--mode", mode)

    def __exit__(self, *_error):
        with suppress(subprocess.CalledProcessError):  # a test that failed may have left it stopped
            self.stop()
        shutil.rmtree(self.directory)


class Redis(Service):
    def __init__(self):
        self.port, self.password = find_free_port(), uuid.uuid4().hex
        self.url = f"redis://:{self.password}@127.0.0.1:{self.port}/0"

    def start(self):
        options = [
            "--bind",
            "127.0.0.1",
            "--port",
            str(self.port),
            "--requirepass",
            self.password,
            "--save",
            "",
        ]
        self.process = subprocess.Popen([find_program("redis-server"), *options], stdout=subprocess.DEVNULL)
        wait_until(self.is_responding)

    def is_responding(self):
        with suppress(redis.ConnectionError), redis.Redis.from_url(self.url) as client:
            return client.ping()

    def stop(self):
        """Kill the server, which loses its data."""
        self.process.kill()
        self.process.wait()


if __name__ == "__main__":
    with PostgreSQL("-c fsync=off") as server:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {"TEST_DATABASE_URL": server.url}))
