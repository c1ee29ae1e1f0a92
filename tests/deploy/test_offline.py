"""Build a bundle, then install and use it in a network namespace that has only loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.server import Server, rate_next_case
from tests.services import find_program, wait_until

MODEL = "google-bert/bert-base-multilingual-cased"


@pytest.mark.skipif(not os.environ.get("CI"), reason="takes minutes and gigabytes; set CI=true to run it")
def test_bundle_installs_offline(deploy, tmp_path):
    subprocess.run(
        [deploy / "make-bundle", tmp_path / "bundle", "--model", MODEL],
        env=os.environ | {"PYTHON": sys.executable},
        check=True,
    )
    # Exclude the host's caches, mirrors and settings.
    minimal_environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "PYTHON": sys.executable}
    script = f'{find_program("ip")} link set lo up && exec "$PYTHON" -m tests.deploy.test_offline "$HOME"'
    isolated = [find_program("unshare"), "--net", "--map-root-user", "sh", "-c", script]
    subprocess.run(isolated, cwd=deploy.parent, env=minimal_environment, check=True)


def install_and_score(directory):
    assert [name for _index, name in socket.if_nameindex()] == ["lo"]
    subprocess.run([directory / "bundle/deploy/install-bundle", directory / "opt"], check=True)
    installed, models = [directory / "opt/bin/cogreview"], str(directory / "opt/models")
    with Server(directory, "demo", installed, COGREVIEW_MODELS_DIR=models) as server:
        rate_next_case(
            server.create_client("rater1", server.get_password("rater1")),
            **{"revision-1": "语句较短，找词困难。"},
        )
        query = "select f1 from reviewapp_textscore join reviewapp_revision r on revision_id = r.id"
        [(f1,)] = wait_until(
            lambda: server.run_query(f"{query} where text = '语句较短，找词困难。' and f1 > 0"), 300
        )
        assert 0.5 < f1 < 1
        assert (
            server.create_client("admin", server.get_password("admin")).get("/status/").text.count("已下载")
            == 1
        )


if __name__ == "__main__":
    install_and_score(Path(sys.argv[1]))
