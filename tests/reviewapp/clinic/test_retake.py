import tarfile
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.urls import reverse
from django.utils import timezone

from reviewapp.models import Job, Recording, Registration, Run, Visit
from reviewapp.training.queries.datasets import CorpusSubset, select_subset_recordings
from tests.clinic import VOICE_PATHS, upload_take

pytestmark = pytest.mark.slow


def get_current_index():
    """Return the index in VOICE_PATHS of the only current take."""
    return [path.read_bytes() for path in VOICE_PATHS].index(Recording.objects.get().original.read_bytes())


def restore_take(client, take):
    return client.post(f"/visits/takes/{take.public_id}/restore/", follow=True).text


@pytest.fixture
def old_take(link):
    assert [upload_take(link, "AFT", VOICE_PATHS[index]).status_code for index in (0, 0, 1, 0)] == [201] * 4
    assert (get_current_index(), Recording._base_manager.count()) == (1, 2)
    return Recording._base_manager.get(superseded=True)


def test_superseded_take_is_restorable(old_take, staff):
    assert "Superseded" in staff.get(Registration.objects.get().get_absolute_url()).text
    assert staff.get(f"/visits/audio/{old_take.public_id}").status_code == 200
    for _click in range(2):
        restore_take(staff, old_take)
        assert (get_current_index(), Recording._base_manager.count()) == (0, 2)


def test_superseded_take_is_not_selected(old_take, ward, admin):
    current = Recording.objects.get()
    assert list(select_subset_recordings([CorpusSubset(ward)])) == [current]
    assert list(ward.recordings.all()) == list(Visit.objects.get().recordings.all()) == [current]
    for url in (f"/corpora/{ward.pk}/manifest.csv", f"/api/corpora/{ward.pk}/recordings/"):
        text = admin.get(url).getvalue().decode()
        assert (current.code in text, old_take.code in text) == (True, False)
    assert admin.get(f"/api/corpora/{ward.pk}/").json()["recordings"] == 1


def test_page_marks_the_current_take(old_take, staff):
    page = restore_take(staff, old_take)
    assert "restored recording is now in use" in page
    assert page.index("Current recording") < page.index(str(old_take.public_id)) < page.index("Superseded")


def test_superseded_page_opens_the_visit(old_take, admin):
    url = f"/recordings/{old_take.public_id}/"
    response = admin.post(url + "transcript/", {"text": "猫，狗"}, follow=True)
    assert response.redirect_chain[-1] == (Registration.objects.get().get_absolute_url(), 302)
    assert "has been superseded" in response.text
    assert old_take.transcript.text == "猫，狗"


def test_superseded_task_is_no_condition(link, ward, staff):
    upload_take(link, "AFT", VOICE_PATHS[0])
    staff.post(reverse("finish_visit", args=[Registration.objects.get().pk]))
    upload_take(link, "PR", VOICE_PATHS[1])
    assert Recording._base_manager.get(superseded=True).task.code == "PR"
    assert [subset.task.code for subset in CorpusSubset(ward).split_by_task()] == ["AFT"]


def test_backup_has_superseded_take(old_take, run_command, tmp_path):
    run_command("backup", tmp_path / "backup.tar")
    with tarfile.open(tmp_path / "backup.tar") as archive:
        audio = archive.extractfile(f"media/recordings/{old_take.public_id}/original").read()
    assert audio == VOICE_PATHS[0].read_bytes()


def test_withdrawal_erases_superseded_take(old_take, admin, register):
    form = {"corpus": "ward", "participant": "P1", "erase": True}
    assert admin.post("/api/withdrawals/", form, content_type="application/json").json()["recordings"] == 2
    assert list(old_take.directory.parent.iterdir()) == []
    assert "has withdrawn" in register().text


def test_order_ignores_the_clock(link, client, monkeypatch):
    sequences = [client.post(link + "sequence").json()["sequence"] for _take in range(3)]
    upload_take(link, "AFT", VOICE_PATHS[0], sequence=sequences[0])
    past = timezone.now() - timedelta(hours=3)
    monkeypatch.setattr(timezone, "now", lambda: past)
    for index in (2, 1):
        assert upload_take(link, "AFT", VOICE_PATHS[index], sequence=sequences[index]).status_code == 201
        assert get_current_index() == 2
    assert Recording._base_manager.count() == 3


def test_abandoned_take_replaces_nothing(link):
    for index in (0, 1):
        assert upload_take(link, "AFT", VOICE_PATHS[index], interrupted="true").status_code == 201
    assert (get_current_index(), Recording._base_manager.count()) == (0, 2)


def test_take_in_a_run_stays_current(link, staff):
    upload_take(link, "AFT", VOICE_PATHS[0])
    run = Run.objects.create(job=Job.objects.create(kind="train", arguments={}), settings={})
    run.members.create(recording=Recording.objects.get(), split="train")
    assert "cannot be replaced" in upload_take(link, "AFT", VOICE_PATHS[1]).json()["error"]
    assert "cannot be replaced" in restore_take(staff, Recording._base_manager.get(superseded=True))
    assert get_current_index() == 0


def test_finished_visit_is_locked(link, client, staff):
    upload_take(link, "AFT", VOICE_PATHS[0])
    client.post(link + "finish")
    for _attempt in range(2):
        assert "already finished" in upload_take(link, "AFT", VOICE_PATHS[1]).json()["error"]
    assert (get_current_index(), Recording._base_manager.count()) == (0, 2)
    staff.post(Registration.objects.get().get_absolute_url() + "reopen/")
    upload_take(link, "AFT", VOICE_PATHS[2])
    assert get_current_index() == 2


def test_upgrade_marks_replaced_takes(old_take):
    Recording._base_manager.update(superseded=False, sequence=0)
    Registration.objects.update(expires_at=timezone.now())
    import_module("reviewapp.migrations.0010_superseded_takes").set_states(apps, None)
    assert (get_current_index(), Registration.objects.get().link_closed) == (1, True)
