import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from modeling.errors import UserFacingError
from modeling.pretrained import hub

NAME, COMMIT = "lab/model", "a" * 40
REQUIRED_FILES = ["config.json", "model.safetensors", "vocab.txt"]
FILES = [*REQUIRED_FILES, "pytorch_model.bin", "model.fp32.safetensors", "onnx/model.onnx"]


class MockHubHandler(BaseHTTPRequestHandler):
    """A mock hub with one model. The content of each file is its name."""

    def do_GET(self):
        self.server.requests.append((self.path, self.headers["User-Agent"]))
        file = self.path.partition(f"/resolve/{COMMIT}/")[2]
        if "/tree/" in self.path:
            body = json.dumps(
                [{"type": "file", "path": f, "size": len(f), "oid": hash_text(f)} for f in FILES]
            )
        else:
            body = file or json.dumps({"id": NAME, "sha": COMMIT})
        self.send_response(200 if NAME in self.path and file not in self.server.missing_files else 404)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hash_text(file))
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body.encode())

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


def hash_text(text):
    return hashlib.sha1(text.encode()).hexdigest()


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir() if path.name != ".cache")


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.requests, server.missing_files = [], []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        template = constants.ENDPOINT + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
        monkeypatch.setenv("COGREVIEW_MODELS_DIR", str(tmp_path / "models"))
        yield server
        server.shutdown()


def test_local_directory(tmp_path, server):
    (tmp_path / "config.json").touch()
    assert hub.locate_model(str(tmp_path)) == tmp_path
    assert not server.requests


def test_download_one_format_without_telemetry(server):
    assert list_file_names(hub.locate_model(NAME)) == REQUIRED_FILES
    assert not any("torch" in agent for _path, agent in server.requests)


def test_cache_hit_needs_no_network(server):
    directory = hub.locate_model(NAME)
    server.requests.clear()
    assert hub.locate_model(NAME) == directory
    assert hub.is_model_available(NAME)
    assert not server.requests


def test_downloaded_directory_precedes_cache(tmp_path):
    hub.locate_model(NAME)
    directory = hub.download_model(NAME, tmp_path / "models")
    assert directory == tmp_path / "models" / NAME == hub.locate_model(NAME)
    assert list_file_names(directory) == REQUIRED_FILES
    assert not any(path.is_symlink() for path in directory.rglob("*"))


@pytest.mark.parametrize("to_directory", [False, True])
def test_interrupted_download_resumes(tmp_path, server, monkeypatch, to_directory):
    def fetch_model():
        return hub.download_model(NAME, tmp_path / "models") if to_directory else hub.locate_model(NAME)

    server.missing_files = ["model.safetensors"]
    with pytest.raises(UserFacingError, match="stopped"):
        fetch_model()
    with monkeypatch.context() as offline:
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        assert not hub.is_model_available(NAME)
    server.missing_files = []
    assert (fetch_model() / "model.safetensors").read_text() == "model.safetensors"


def test_availability_check_downloads_nothing(server):
    assert hub.is_model_available(NAME)
    assert not hub.is_model_available("lab/misspelt")
    assert not hub.is_model_available("/no/such/folder")
    assert not any("/resolve/" in path for path, _agent in server.requests)


def test_network_timeout(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{silent_server.getsockname()[1]}")
        monkeypatch.setattr(hub, "TIMEOUT_SECONDS", 0.2)
        start = time.monotonic()
        with pytest.raises(UserFacingError, match=f"cogreview download_models FOLDER --model {NAME}"):
            hub.locate_model(NAME)
    assert time.monotonic() - start < 3


def test_importing_modeling_disables_telemetry():
    code = "import modeling; from huggingface_hub import constants; assert constants.HF_HUB_DISABLE_TELEMETRY"
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"HF_HUB_DISABLE_TELEMETRY": "0"}, check=True
    )
