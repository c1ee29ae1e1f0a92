import wave

import numpy as np
import pytest
from django.core.management import call_command

from modeling.audio import transcoding
from modeling.audio.waveform import SAMPLE_RATE, decode
from reviewapp.models import AuditEvent, Case, Job, Recording, Reply, Study, Transcript
from tests.files import write_manifest
from tests.kill import kill_command

TONE = 0.5 * np.sin(np.arange(SAMPLE_RATE) * 0.1)
# A tone in the first channel, and then one in the third.
CHANNELS = np.kron([[1, 0], [0, 0], [0, 1]], TONE)


@pytest.fixture
def recording(run_command, tmp_path, monkeypatch, settings):
    """Import a recording without its third channel, as the previous decoder did, and two complete ones."""
    settings.LANGUAGE_CODE = "en"
    for name, channels in {"lost": CHANNELS, "complete": CHANNELS[[0, 1, 1]]}.items():
        with wave.open(str(tmp_path / f"{name}.wav"), "wb") as file:
            file.setparams((3, 2, SAMPLE_RATE, 0, "NONE", ""))
            file.writeframes(np.rint(channels.T * 32768).astype("<i2").tobytes())
    rows = [
        {"participant_id": name, "audio": f"{name}.wav", "transcript": "嗯", "transcript_model": "whisper"}
        for name in ("lost", "complete", "mono")
    ]
    with monkeypatch.context() as patch:
        patch.setattr(transcoding, "compute_mix_weights", lambda products: np.float32([0.5, 0.5, 0]))
        assert (
            run_command("import_corpus", write_manifest(tmp_path, rows), "--name", "clinic")["problems"] == []
        )
    return Recording.objects.get(code="lost")


@pytest.fixture
def redecode(run_command):
    return lambda *options: run_command("redecode_audio", "--corpus", "clinic", *options)


def has_third_channel(recording):
    return bool(decode(recording.playback)[SAMPLE_RATE:].any())


def test_lists_and_then_repairs(recording, redecode):
    Reply.objects.create(recording=recording, question="key")
    assert [(entry["recording"], entry["channels"]) for entry in redecode()["recordings"]] == [("lost", [3])]
    assert not has_third_channel(recording) and Reply.objects.exists()

    assert redecode("--apply")["done"] == 1
    np.testing.assert_allclose(decode(recording.playback), CHANNELS.sum(axis=0) / 2, atol=1e-4)
    assert bytes(Recording.objects.get(code="lost").peaks)[-1] > 200
    assert (Reply.objects.count(), Transcript.objects.count()) == (0, 3)
    assert AuditEvent.objects.get(action="recording.redecoded").subject == f"recording:{recording.pk}"
    assert redecode("--apply")["recordings"] == []


@pytest.mark.slow
def test_dependents_need_confirmation(recording, redecode):
    first, second = (Study.objects.create(name=name, seed=1) for name in ("pilot", "main"))
    Case.objects.create(study=first, recording=recording)
    listed = redecode("--apply")["unconfirmed"]
    assert listed == f"study:{first.pk}"
    Case.objects.create(study=second, recording=recording)
    result = redecode("--apply", "--confirm", listed)
    assert result["done"] == 0 and not has_third_channel(recording)
    assert redecode("--apply", "--confirm", result["unconfirmed"])["done"] == 1


@pytest.mark.slow
def test_repair_from_page(recording, admin, run_queued_jobs):
    study = Study.objects.create(name="pilot", seed=1)
    Case.objects.create(study=study, recording=recording)
    url = f"/corpora/{recording.corpus_id}/redecode/"
    admin.post(url)
    page = admin.get(run_queued_jobs().get_absolute_url()).text
    assert "pilot" in page and f'value="study:{study.pk}"' in page
    admin.post(url, {"apply": "1", "confirm": f"study:{study.pk}", "delete_transcripts": "on"})
    assert run_queued_jobs().result["done"] == 1 and has_third_channel(recording)
    assert set(Transcript.objects.values_list("recording__code", flat=True)) == {"complete", "mono"}


def test_output_names_dependents(recording, capsys):
    study = Study.objects.create(name="pilot", seed=1)
    Case.objects.create(study=study, recording=recording)
    call_command("redecode_audio", "--corpus", "clinic", verbosity=0)
    output = capsys.readouterr().out
    assert f"pilot (study:{study.pk})" in output and f"--apply --confirm study:{study.pk}" in output


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_withdrawal_deletes_staged_audio(recording, run_command, settings):
    kill_command("reviewapp.redecoding.services:is_audio_outdated", "redecode_audio", "--corpus", "clinic")
    # A kill during the copy leaves a truncated file, which no checksum identifies.
    [staged_path] = settings.UPLOADS_DIR.rglob("original")
    staged_path.write_bytes(staged_path.read_bytes()[:-2])
    Job.objects.filter(state="running").update(state="failed")
    run_command("withdraw", "lost", "--corpus", "clinic", "--erase")
    assert [path for path in settings.UPLOADS_DIR.rglob("*") if path.is_file()] == []
