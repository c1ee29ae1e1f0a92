"""An import that needs several transactions. A time limit of zero commits after every step."""

import pytest
from django.db import connection

from modeling.errors import InvalidStateError
from reviewapp.corpora.importing.services import undo_log, writing
from reviewapp.models import AuditEvent, Corpus, PendingImport, Recording, UndoRecord, Visit
from reviewapp.training.services.run_plans import CorpusSubset, plan_runs
from tests.files import build_corpus_rows, write_manifest

CHANGES = {"label": "AD", "task": "NEW", "split": "dev", "transcript": "新", "explanation:model": "新"}
ROWS = [
    row | CHANGES | {"explanation:late": "新", "variable:day": "2026-03-12"}
    for row in build_corpus_rows(2, tasks=["PR"])
]


@pytest.fixture(autouse=True)
def commit_every_step(monkeypatch):
    monkeypatch.setattr(undo_log, "MAX_TRANSACTION_SECONDS", 0)
    monkeypatch.setattr(undo_log, "PAUSE_SECONDS", 0)


@pytest.fixture
def run_update(import_rows, run_command, tmp_path):
    import_rows([row | {"variable:day": "2026-01-01"} for row in build_corpus_rows(1, tasks=["PR"])])
    manifest = write_manifest(tmp_path / "clinic", ROWS)
    return lambda name="clinic": run_command("import_corpus", manifest, "--name", name, "--update")


def dump_data():
    tables = {model: list(model._base_manager.order_by("pk").values()) for model in undo_log.LOGGED_MODELS}
    return tables, set(Recording().directory.parent.iterdir())


def call_between_transactions(monkeypatch, index, function):
    """Call `function` during the pause after the transaction with the zero-based `index`."""
    calls = iter([*[None] * index, function])
    monkeypatch.setattr(undo_log.time, "sleep", lambda seconds: (next(calls, None) or bool)())


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.slow
@pytest.mark.parametrize("name", ["clinic", "new"])
def test_kill_after_any_commit_is_reverted(run_update, monkeypatch, name):
    original_data = dump_data()
    for index in range(100):
        with monkeypatch.context() as patch:

            def kill(patch=patch):
                if not PendingImport.objects.exists():  # The import has committed.
                    return
                patch.setattr(undo_log, "_revert_or_discard_log", lambda: None)
                interrupt()

            call_between_transactions(patch, index, kill)
            if run_update(name).get("corpus"):
                break
        with pytest.raises(InvalidStateError):
            PendingImport.require_none(Corpus.objects.get(name=name))
        undo_log.recover_interrupted_import()
        assert dump_data() == original_data
    assert index > 5
    assert Recording.objects.filter(corpus__name=name, task__code="NEW", visit__label="AD").count() == 2
    assert not PendingImport.objects.exists()


def test_cancellation_reverts_at_once(run_update, monkeypatch):
    original_data = dump_data()
    call_between_transactions(monkeypatch, 12, interrupt)
    assert not run_update().get("corpus")
    assert dump_data() == original_data
    assert AuditEvent.objects.filter(action="corpus.import_reverted").count() == 1


def test_recovery_ignores_a_running_import(run_update, monkeypatch):
    call_between_transactions(monkeypatch, 8, undo_log.recover_interrupted_import)
    assert run_update()["new_recordings"] == 1
    assert all(recording.playback.exists() for recording in Recording.objects.all())
    assert (Recording.objects.count(), UndoRecord.objects.count()) == (2, 0)


def test_concurrent_edit_is_not_overwritten(run_update, monkeypatch):
    visit = Visit.objects.filter(participant__code="SECRET000")
    call_between_transactions(monkeypatch, 2, lambda: visit.update(age=80))
    assert run_update()["problems"] == []
    assert visit.values_list("age", "label").get() == (80, "AD")
    assert Recording.objects.count() == 2


def test_partial_corpus_is_not_used(corpus, create_pilot_study, admin):
    PendingImport.objects.create(corpus=corpus)
    with pytest.raises(InvalidStateError, match="is incomplete"):
        create_pilot_study(corpus)
    with pytest.raises(InvalidStateError, match="is incomplete"):
        plan_runs([], [CorpusSubset(corpus)], [], None, {})
    assert "is incomplete" in admin.get(f"/corpora/{corpus.pk}/manifest.csv", follow=True).text
    for action in ("split", "teach"):
        response = admin.post(
            f"/api/corpora/{corpus.pk}/{action}/", {"test": 20, "dev": 20, "seed": 1}, "application/json"
        )
        assert "is incomplete" in response.json()["detail"]


@pytest.mark.slow
def test_planning_holds_no_write_lock(run_update, monkeypatch):
    def record_state(writer, *arguments, initialize=writing.PlanWriter.__init__):
        states.append(connection.in_atomic_block)
        initialize(writer, *arguments)

    states = []
    monkeypatch.setattr(writing.PlanWriter, "__init__", record_state)
    run_update()
    assert states == [False]
