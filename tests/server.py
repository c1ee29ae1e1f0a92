"""A real `cogreview serve` or `demo`, with its workers, on loopback."""

import os
import re
import sqlite3
import subprocess
import sys
import urllib.request
from contextlib import closing, suppress

import httpx2
import psycopg

from tests.services import create_database, find_free_port, wait_until

ACCOUNTS = """
from reviewapp.accounts.services.users import create_user

for role in ("admin", "rater"):
    create_user(username=role, role=role, password="x", actor=None)
"""


class Server:
    def __init__(self, directory, command="serve", program=(sys.executable, "-m", "reviewapp"), **variables):
        self.port, self.options = find_free_port(), []
        self.directory, self.command, self.program = directory, command, program
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("COGREVIEW_")
        }
        self.environment |= {"COGREVIEW_DATA_DIR": str(directory / "data"), **variables}
        if (url := os.environ.get("TEST_DATABASE_URL")) and "COGREVIEW_DATABASE_URL" not in variables:
            self.environment["COGREVIEW_DATABASE_URL"] = create_database(url)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_error):
        self.kill()

    def start(self):
        with (self.directory / "log").open("w") as log:
            self.process = subprocess.Popen(
                [*self.program, self.command, "--port", str(self.port), *self.options],
                env=self.environment,
                cwd=self.directory,
                stdout=log,
                stderr=log,
            )
        wait_until(self.is_responding)

    def is_responding(self):
        assert self.process.poll() is None, self.log
        with suppress(OSError), urllib.request.urlopen(f"{self.url}/healthz") as response:
            return response.status == 200

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return (self.directory / "log").read_text("utf-8")

    def get_password(self, username):
        return re.search(rf"^  {username} +(\S+)$", self.log, re.MULTILINE)[1]

    def add_accounts(self):
        """Create the users "admin" and "rater", with the password "x"."""
        self.run_command("shell", "-c", ACCOUNTS)

    def run_command(self, *arguments):
        """Run a command on the same data, and return what it prints."""
        directory = self.environment["COGREVIEW_DATA_DIR"] + ("/demo" if self.command == "demo" else "")
        environment = self.environment | {"COGREVIEW_DATA_DIR": directory}
        process = subprocess.run([*self.program, *map(str, arguments)], env=environment, capture_output=True)
        assert process.returncode == 0, process.stderr.decode()
        return process.stdout

    def start_worker(self, queues):
        """Start an additional worker, and return its process."""
        command = [*self.program, "worker", queues, "--supervised"]
        return subprocess.Popen(command, env=self.environment, stdin=subprocess.PIPE)

    def run_query(self, sql):
        """Return the rows of `sql`, which must be valid on both databases."""
        url, directory = self.environment.get("COGREVIEW_DATABASE_URL"), self.directory / "data"
        if self.command == "demo":
            url, directory = None, directory / "demo"
        database = psycopg.connect(url) if url else sqlite3.connect(directory / "db.sqlite3", timeout=30)
        with closing(database), database:
            cursor = database.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def create_client(self, username, password="x", **options):
        """Return an HTTP client that is signed in as `username`."""
        client = httpx2.Client(**{"base_url": self.url, "timeout": 60, "trust_env": False} | options)
        client.get("/login/")
        client.headers["Origin"] = str(client.base_url).rstrip("/")
        form = {
            "username": username,
            "password": password,
            "csrfmiddlewaretoken": client.cookies["csrftoken"],
        }
        assert client.post("/login/", data=form).status_code == 302
        client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
        return client


def rate_next_case(client, **fields):
    """Submit scores for the two arms of the case that a rater's home page leads to."""
    form = {f"score-{arm}-{key}": 4 for arm in (1, 2) for key in ("relevance", "faithfulness")}
    form |= {"tab": "firsttab", "sequence": 1, "base": "", "seconds": 1} | fields
    return client.post(client.get("/").headers["Location"] + "submit", data=form).raise_for_status()
