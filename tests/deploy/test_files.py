"""Static validation of the deployment files that a test cannot run."""

import re
import shutil
import subprocess
import sys

from tests.services import find_program


def test_systemd_units_verify(deploy, tmp_path):
    units = shutil.copytree(deploy / "systemd", tmp_path / "units")
    for unit in units.glob("*.service"):  # systemd-analyze requires the executable to exist
        unit.write_text(unit.read_text().replace("/opt/cogreview/bin/cogreview", sys.executable))
    names = sorted(path for path in units.iterdir() if path.is_file())
    result = subprocess.run(
        [find_program("systemd-analyze"), "verify", *names], capture_output=True, text=True
    )
    assert (result.returncode, re.findall(r".*cogreview.*", result.stderr)) == (0, [])


def test_compose_file_is_valid(deploy, tmp_path):
    copy = shutil.copytree(deploy, tmp_path / "deploy")
    (copy / ".env").write_text(
        "COGREVIEW_PUBLIC_URL=https://a.example\nPOSTGRES_PASSWORD=a\nREDIS_PASSWORD=b\n"
    )
    command = [find_program("docker-compose"), "--file", "compose.yaml", "--profile", "gpu", "config"]
    config = subprocess.check_output(command, cwd=copy, text=True)
    assert (config.count("driver: nvidia"), config.count("profiles:")) == (1, 1)


def test_dockerfile_passes_hadolint(deploy):
    subprocess.run([find_program("hadolint"), deploy / "Dockerfile"], check=True)
