from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def deploy():
    return Path(__file__).parents[2] / "deploy"
