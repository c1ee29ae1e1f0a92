import re

import pytest
from django.core.management import call_command

from tests.server import Server
from tools import messages


def test_catalog_is_complete_and_compiled():
    catalog = messages.build_catalog()
    assert [message.id for message in catalog if not message.string] == []
    for message in list(catalog)[1:]:
        assert set(re.findall(r"%\(\w+\)", message.id)) == set(re.findall(r"%\(\w+\)", message.string)), (
            message.id
        )
    assert messages.PO.with_suffix(".mo").read_bytes() == messages.compile_catalog(catalog), (
        "run `make messages`"
    )


def test_migrations_match_models():
    call_command("makemigrations", "--check", "--dry-run", verbosity=0)


def test_accept_language_is_ignored(client, settings):
    settings.LANGUAGE_CODE = "zh-hans"
    assert "页面不存在" in client.get("/nowhere", headers={"Accept-Language": "en"}).text
    client.post("/language/", {"language": "en"})
    assert "does not exist" in client.get("/nowhere").text


@pytest.mark.slow
def test_large_libraries_load_lazily(tmp_path):
    loaded = (
        Server(tmp_path)
        .run_command("shell", "-c", "import sys, reviewapp.urls; print(*sys.modules)")
        .decode()
    )
    deferred_modules = {"av", "rjieba", "pypinyin", "openai", "torch", "scipy", "sklearn"}
    assert {"reviewapp.urls", *deferred_modules} & set(loaded.split()) == {"reviewapp.urls"}
