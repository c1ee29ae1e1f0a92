"""The body limit subclasses Waitress's parser, so it is tested through a real socket."""

import shutil
import socket
import threading
from types import SimpleNamespace

import pytest
from django.db import connection

from reviewapp.accounts.services.users import issue_token
from reviewapp.models import User
from reviewapp.server import body_limit, webserver

MB, GB = 2**20, 2**30


@pytest.fixture
def post(monkeypatch):
    """Return a function that sends a request's headers and `body`, and returns the first status code."""
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10 * GB))
    listener = socket.create_server(("127.0.0.1", 0))
    server = webserver.create_server(listener, asyncore_loop_timeout=1)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()

    def send(*headers, body=b""):
        with socket.create_connection(listener.getsockname(), timeout=20) as client:
            lines = ["POST /api/corpora/ HTTP/1.1", "Host: localhost", *headers, "", ""]
            client.sendall("\r\n".join(lines).encode() + body)
            return int(client.recv(100).split()[1])

    yield send
    server.trigger.pull_trigger(lambda: (connection.close(), server.close()))
    thread.join(20)
    server.task_dispatcher.shutdown()


@pytest.fixture
def credentials(admin, raters, sign_in):
    return {
        "admin": f"Cookie: sessionid={admin.session.session_key}",
        "token": "Authorization: Token " + issue_token(user=User.objects.get(role="admin"), actor=None),
        "rater": f"Cookie: sessionid={sign_in(raters[0]).session.session_key}",
        "anonymous": "X: y",
        "unknown session": "Cookie: sessionid=madeupmadeup",
        "unknown token": "Authorization: Token madeup",
    }


def test_status_precedes_body(post, credentials):
    expected = {
        ("admin", 100 * MB): 100,
        ("token", 100 * MB): 100,
        ("admin", 6 * GB): 507,
        ("admin", 8 * GB): 413,
        ("anonymous", 33 * MB): 100,
        ("anonymous", 64 * MB): 413,
        ("rater", 100 * MB): 413,
        ("unknown session", 100 * MB): 413,
        ("unknown token", 100 * MB): 413,
    }
    actual = {
        (user, size): post("Expect: 100-continue", credentials[user], f"Content-Length: {size}")
        for user, size in expected
    }
    assert actual == expected


def test_chunked_body(post, credentials, monkeypatch):
    monkeypatch.setattr(body_limit, "DEFAULT_MAX_BODY_BYTES", 1000)
    headers = ("Transfer-Encoding: chunked", "Content-Type: application/json")
    body = b"7d0\r\n" + b" " * 2000 + b"\r\n0\r\n\r\n"
    assert post(*headers, credentials["rater"], body=body) == 413
    assert post(*headers, credentials["token"], body=body) == 400  # reaches the JSON parser
