import io
import shutil
import tarfile

import numpy as np
import pytest
from django.conf import settings
from PIL import Image
from safetensors.numpy import save_file

from modeling.runs import Run as RunMetadata
from modeling.settings import Settings
from reviewapp.corpora.services.speech_tasks import save_task
from reviewapp.models import AuditEvent, Job, Recording, Run, SpeechTask
from tests.files import build_corpus_rows

pytestmark = pytest.mark.slow


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) * 3 // 4] ^= 0x80
    path.write_bytes(content)


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "flipped": flip_bit,
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-20]),
}


@pytest.fixture
def run():
    job = Job.objects.create(kind="train", arguments={}, state="done")
    run = Run.objects.create(job=job, settings={}, fingerprint="f")
    run.directory.mkdir()
    save_file({"weight": np.arange(1000.0)}, run.directory / "weights.safetensors")
    metadata = RunMetadata(Settings(), ("HC", "AD"), "f", "f", (), 1, 1, {})
    (run.directory / "run.json").write_text(metadata.to_json())
    return run


@pytest.fixture
def stored_files(import_rows, run):
    import_rows(build_corpus_rows(people=1))
    task, recording, picture = SpeechTask.objects.first(), Recording.objects.first(), io.BytesIO()
    Image.new("RGB", (9, 9)).save(picture, "PNG")
    save_task(task=task, picture=picture, actor=None)
    picture_path = settings.MEDIA_ROOT / "pictures" / task.picture
    return [recording.original, recording.playback, picture_path, *run.directory.iterdir()]


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_reported(stored_files, damage, run_command, admin, tmp_path):
    options = ["--prune", "nightly-*.tar", "--keep", 1]
    assert "error_message" not in run_command("backup", tmp_path / "nightly-1.tar", *options)
    for path in stored_files:
        DAMAGE[damage](path)

    result = run_command("backup", tmp_path / "nightly-2.tar", *options)

    fault = damage if damage in ("missing", "empty") else "corrupt"
    faults = {file["path"].rpartition("/")[2]: file["fault"] for file in result["damaged_files"]}
    assert faults == {path.name: fault for path in stored_files}
    assert "data folder: 5." in result["error_message"]
    assert (tmp_path / "nightly-1.tar").exists()
    intact = Recording.objects.last()
    with tarfile.open(tmp_path / "nightly-2.tar") as tar:
        saved = tar.extractfile(f"media/recordings/{intact.public_id}/original").read()
    assert saved == intact.original.read_bytes()
    page = admin.get("/status/")
    assert f"weights.safetensors is {fault}." in page.text
    assert not page.context["status_items"][-1].is_healthy


def test_run_of_withdrawn_may_be_deleted(run, run_command, tmp_path):
    shutil.rmtree(run.directory)
    assert len(run_command("backup", tmp_path / "1.tar")["damaged_files"]) == 2
    AuditEvent.objects.create(action="participant.erased", detail=f"trained runs: 0, {run.pk}; backups: -")
    assert "error_message" not in run_command("backup", tmp_path / "2.tar")


def test_prune_counts_undamaged_backups(stored_files, run_command, tmp_path):
    # The names descend, as they do after the clock is set back.
    options, content = ["--prune", "nightly-*", "--keep", 2], stored_files[0].read_bytes()
    for name in ("manual", "nightly-9", "nightly-8"):
        run_command("backup", tmp_path / f"{name}.tar", *options)
    stored_files[0].unlink()
    run_command("backup", tmp_path / "nightly-7.tar", *options)
    stored_files[0].write_bytes(content)
    assert run_command("backup", tmp_path / "nightly-6.tar", *options)["pruned"] == [
        str(tmp_path / "nightly-9.tar")
    ]
    assert len(list(tmp_path.glob("*.tar"))) == 4
