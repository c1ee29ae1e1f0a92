import pytest


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    from tests.tiny_models import write_tiny_compact

    return write_tiny_compact(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def tiny_options(tiny_models):
    return [word for role, directory in tiny_models.items() for word in ("--model", f"{role}={directory}")]
