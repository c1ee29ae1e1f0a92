import pytest

from tests.files import build_corpus_rows


@pytest.fixture
def rows():
    return build_corpus_rows(people=9, split="train") + build_corpus_rows(people=3, first=9)


@pytest.fixture
def corpus(import_rows, rows):
    return import_rows(rows)


@pytest.fixture
def train(run_command, tiny_options):
    return lambda *options: run_command("train", *tiny_options, "--epochs", 2, *options)
