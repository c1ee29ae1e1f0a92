import json

import pytest

from tests.files import build_corpus_rows


@pytest.fixture
def corpus(import_rows):
    return import_rows(build_corpus_rows(people=9, split="train") + build_corpus_rows(people=6, first=9))


@pytest.fixture
def plan(tiny_models):
    return {
        "name": "e",
        "corpora": ["clinic"],
        "targets": "teacher",
        "seeds": [42, 1],
        "settings": {"epochs": 1, "objective": "classification"},
        "models": {"compact": tiny_models, "text": {"language_model": tiny_models["language_model"]}},
    }


@pytest.fixture
def experiment(run_command, plan, tmp_path):
    def format_toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {format_toml(item)}" for key, item in value.items()) + "}"
        return json.dumps(value, ensure_ascii=False)

    def run(*options, **changes):
        lines = [f"{key} = {format_toml(value)}" for key, value in (plan | changes).items()]
        (tmp_path / "plan.toml").write_text("\n".join(lines), "utf-8-sig")
        return run_command("experiment", tmp_path / "plan.toml", *options)

    return run
