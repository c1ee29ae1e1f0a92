import subprocess
import sys

import pytest

from modeling.errors import InvalidInputError
from modeling.settings import Settings, validate_new_run


def test_defaults_match_paper():
    settings = Settings()
    assert (settings.rank, settings.alpha, settings.dropout) == (8, 32, 0.1)
    assert (
        settings.learning_rate,
        settings.schedule,
        settings.weight_decay,
        settings.batch_size,
        settings.epochs,
    ) == (
        1e-4,
        "cosine",
        0.005,
        4,
        10,
    )


def test_default_models():
    assert Settings(models={"encoder": "openai/whisper-tiny", "language_model": ""}).models == {
        "encoder": "openai/whisper-tiny",
        "language_model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    }


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("backbone", "gpt"),
        ("models", {"vocoder": "x"}),
        ("objective", "both"),
        ("schedule", "steps"),
        ("seed", -1),
        ("epochs", 0),
        ("batch_size", 2.5),
        ("rank", "8"),
        ("learning_rate", float("nan")),
        ("projector_learning_rate", float("inf")),
        ("alpha", 0),
        ("dropout", 1),
        ("weight_decay", -0.1),
    ],
)
def test_invalid_setting(name, value):
    with pytest.raises(InvalidInputError, match=name):
        Settings(**{name: value})


def test_web_modules_do_not_import_torch():
    modules = (
        "checks",
        "prompts",
        "records",
        "runs",
        "settings",
        "sampling.splits",
        "metrics.classification",
    )
    code = (
        "".join(f"import modeling.{name}; " for name in modules)
        + "import sys; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("name", "maximum"), [("epochs", 1000), ("rank", 1024), ("seed", 2**31 - 1)])
def test_maximum_applies_only_to_new_runs(name, maximum):
    validate_new_run({name: maximum})
    with pytest.raises(InvalidInputError, match=f"{name}.* at most {maximum}, but is {maximum + 1}"):
        validate_new_run({name: maximum + 1})
    assert getattr(Settings(**{name: maximum + 1}), name) == maximum + 1
