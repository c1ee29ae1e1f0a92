import io

import pytest

from reviewapp.accounts.services.users import create_user
from reviewapp.corpora.services import speech_tasks
from reviewapp.demo.seed import DATA_DIRECTORY
from reviewapp.models import (
    Corpus,
    Registration,
    SpeechTask,
)
from tests.clinic import REGISTRATION_FORM, VOICE_PATHS
from tests.files import build_corpus_rows


@pytest.fixture
def staff(sign_in):
    return sign_in(create_user(username="nurse", role="staff", password="x", actor=None))


@pytest.fixture
def ward():
    for task in SpeechTask.objects.filter(needs_picture=True):
        speech_tasks.save_task(
            task=task, picture=io.BytesIO((DATA_DIRECTORY / f"{task.code}.png").read_bytes()), actor=None
        )
    return Corpus.objects.create(name="ward")


@pytest.fixture
def register(staff, ward):
    return lambda **changes: staff.post("/visits/new/", REGISTRATION_FORM | {"corpus": ward.pk} | changes)


@pytest.fixture
def link(register):
    register(moca="23.75", language="en")
    return f"/collect/{Registration.objects.get().token}/"


@pytest.fixture
def run(import_rows, run_command, tiny_options, tmp_path):
    """Trained on AFT and PR. One of its training recordings is VOICE_PATHS[0]."""
    rows = build_corpus_rows(people=9, split="train") + build_corpus_rows(people=3, first=9)
    (tmp_path / "clinic").mkdir()
    (tmp_path / "clinic/known.opus").write_bytes(VOICE_PATHS[0].read_bytes())
    rows[0]["audio"] = "known.opus"
    import_rows(rows)
    return run_command("train", "--corpus", "clinic", "--targets", "teacher", "--epochs", 1, *tiny_options)
