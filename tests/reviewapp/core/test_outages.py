"""Responses to a full disk or an unreachable database, and recovery from a killed import."""

import errno

import pytest
from django.conf import settings
from django.db import OperationalError

from reviewapp.corpora.importing.services import audio_store, undo_log, writing
from reviewapp.corpora.services import speech_tasks
from reviewapp.jobs import services as jobs
from reviewapp.models import AuditEvent, Job, Recording
from tests.files import build_corpus_rows, write_manifest


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (OSError(errno.ENOSPC, "No space left"), 507, "disk is full"),
        (OperationalError("connection lost"), 503, "database is not answering"),
        (KeyError(), 500, "met an error"),
    ],
)
def test_infrastructure_error_is_named(admin, monkeypatch, error, status, message):
    def raise_error(**_arguments):
        raise error

    monkeypatch.setattr(speech_tasks, "save_task", raise_error)
    admin.raise_request_exception = False
    response = admin.post("/tasks/new/", {"code": "NEW", "name": "n"})
    assert (response.status_code, message in response.text) == (status, True)


def test_orphaned_audio_is_deleted(corpus, run_command, monkeypatch, tmp_path):
    def raise_exit(*_arguments):
        raise KeyboardInterrupt

    def list_directories():
        return set(Recording().directory.parent.iterdir())

    expected = list_directories()
    with monkeypatch.context() as killed:
        killed.setattr(writing, "record_event", raise_exit)
        killed.setattr(audio_store, "delete_orphaned_audio", lambda markers: None)
        run_command(
            "import_corpus", write_manifest(tmp_path / "more", build_corpus_rows(1)), "--name", "more"
        )
    assert len(list_directories() - expected) == 2
    # Simulate a kill just after the commit (a stale marker), and an older database (audio without a row).
    (settings.UPLOADS_DIR / f"{corpus.recordings.first().public_id}{audio_store.MARKER_SUFFIX}").touch()
    corpus.recordings.last().delete()
    undo_log.recover_interrupted_import()
    assert (list_directories(), list(settings.UPLOADS_DIR.glob(f"*{audio_store.MARKER_SUFFIX}"))) == (
        expected,
        [],
    )


def test_committed_import_is_not_repeated(run_command, run_queued_jobs, monkeypatch, tmp_path):
    with monkeypatch.context() as killed:
        killed.setattr(jobs, "mark_done", lambda job, result: None)
        run_command("import_corpus", write_manifest(tmp_path, build_corpus_rows(1)), "--name", "c")
    Job.objects.update(state="queued")
    assert (run_queued_jobs().state, run_queued_jobs().result["new_recordings"]) == ("done", 2)
    assert AuditEvent.objects.filter(action="corpus.imported").count() == 1
