"""Interpreter discovery and the Makefile's rebuild rule, with a PATH that the test controls."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def find_python(deploy, tmp_path):
    """The PATH starts with only a broken pyenv shim."""
    write_script(tmp_path / f"bin/python{VERSION}", "exit 127")

    def run(version=VERSION, **variables):
        environment = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path), **variables}
        return subprocess.run(
            [deploy / "find-python", version], env=environment, capture_output=True, text=True
        )

    return run


@pytest.mark.parametrize("path", ["bin/python3", f".pyenv/versions/{VERSION}.1/bin/python3"])
def test_finds_installed_interpreter(find_python, tmp_path, path):
    write_script(tmp_path / path, f'exec "{sys.executable}" "$@"')
    assert find_python().stdout == f"{sys.executable}\n"


def test_downloads_with_uv(find_python, tmp_path):
    script = (
        f'case $2 in install) : > "$HOME/done";; find) [ -e "$HOME/done" ] && echo "{sys.executable}";; esac'
    )
    write_script(tmp_path / "bin/uv", script)
    assert find_python().stdout == f"{sys.executable}\n"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [({}, "uv python install 3.0"), ({"PYTHON": sys.executable}, "is not Python 3.0")],
)
def test_error_is_one_line(find_python, variables, expected):
    result = find_python("3.0", **variables)
    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout, expected in line) == (1, "", True)


@pytest.mark.parametrize(("venv_version", "rebuilds"), [(VERSION, False), ("3.11", True)])
def test_make_rebuilds_stale_venv(deploy, tmp_path, venv_version, rebuilds):
    for name in ("Makefile", ".python-version", "pyproject.toml", "requirements.txt", "requirements-dev.txt"):
        shutil.copy(deploy.parent / name, tmp_path)
    write_script(tmp_path / ".venv/bin/python", f"echo {venv_version}")
    Path(tmp_path, ".venv/installed").touch()
    commands = subprocess.check_output(["make", "--dry-run", "setup"], cwd=tmp_path, text=True)
    assert ("venv --clear" in commands, "pip install" in commands) == (rebuilds, rebuilds)
