import shutil

import numpy as np
import pytest
from django.core.management import call_command

from modeling.audio import waveform
from reviewapp.demo.seed import DATA_DIRECTORY
from reviewapp.models import Recording, Registration
from tests.clinic import VOICE_PATHS, build_upload, upload_take, write_audio


@pytest.mark.slow
def test_export_round_trip(link, run_command, tmp_path, settings):
    upload_take(link, "AFT", VOICE_PATHS[0])
    call_command("export_corpus", "ward", output=tmp_path / "manifest.csv")
    shutil.copytree(settings.MEDIA_ROOT / "recordings", tmp_path / "recordings")
    assert run_command("import_corpus", tmp_path / "manifest.csv", "--name", "copy")["problems"] == []
    copy = Recording.objects.get(corpus__name="copy")
    assert (copy.original.read_bytes(), copy.visit.label) == (VOICE_PATHS[0].read_bytes(), "MCI")


@pytest.mark.slow
def test_unusable_take_is_rejected(link, tmp_path):
    upload_take(link, "AFT", VOICE_PATHS[0])
    short_path = write_audio(tmp_path / "short_path.flac", waveform.decode(VOICE_PATHS[1])[:48_000])
    takes = {
        "silent": write_audio(tmp_path / "silent.flac", np.zeros(160_000)),
        "earlier one was kept": short_path,
        "cannot be read": DATA_DIRECTORY / "manifest.csv",
    }
    for cause, path in takes.items():
        response = upload_take(link, "AFT", path)
        assert response.status_code == 422
        assert cause in response.json()["error"]
    assert Recording.objects.get().original.read_bytes() == VOICE_PATHS[0].read_bytes()
    assert upload_take(link, "PR", short_path).status_code == 201


@pytest.mark.slow
def test_rejection_is_shown(link, staff, client, tmp_path):
    upload_take(link, "AFT", VOICE_PATHS[0])
    upload_take(link, "AFT", write_audio(tmp_path / "silent.flac", np.zeros(160_000)))
    visit_url = Registration.objects.get().get_absolute_url()
    assert "is silent" in client.get(link).text and "is silent" in staff.get(visit_url).text
    upload_take(link, "AFT", VOICE_PATHS[1])
    assert "is silent" not in client.get(link).text + staff.get(visit_url).text


@pytest.mark.slow
def test_decoding_error_is_translated(link):
    Registration.objects.update(language="zh")
    assert "无法" in upload_take(link, "AFT", DATA_DIRECTORY / "manifest.csv").json()["error"]


@pytest.mark.slow
def test_web_process_does_not_decode(link, ward, admin, monkeypatch):
    monkeypatch.delattr(waveform, "decode")
    assert upload_take(link, "AFT", VOICE_PATHS[0]).status_code == 201
    form = {"step": "AFT", "clip": build_upload(VOICE_PATHS[0])}
    admin.post(f"/visits/setup/{ward.pk}/", form)
    assert admin.get(link + "AFT/clip").getvalue().startswith(b"fLaC")
