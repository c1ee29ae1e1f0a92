import pytest
from django.core.management import call_command


@pytest.mark.slow
def test_download_models(tmp_path, monkeypatch):
    from modeling.pretrained import hub

    name = "openai/whisper-tiny"
    call_command("download_models", tmp_path, "--model", name)
    monkeypatch.setenv("COGREVIEW_MODELS_DIR", str(tmp_path))
    assert hub.locate_model(name) == tmp_path / name
    assert (tmp_path / name / "model.safetensors").stat().st_size > 1e8
