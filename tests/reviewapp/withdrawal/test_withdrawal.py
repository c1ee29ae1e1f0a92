import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.db import connection
from django.db.models import ForeignObjectRel
from django.test import Client

from reviewapp.clinic.services import collection
from reviewapp.core.db import compaction
from reviewapp.core.db.snapshot import open_read_snapshot
from reviewapp.corpora.services import transcripts
from reviewapp.explanations.services import teaching
from reviewapp.jobs import services
from reviewapp.models import (
    Assignment,
    AuditEvent,
    Corpus,
    Experiment,
    Job,
    Participant,
    Recording,
    Registration,
    Run,
    Study,
    User,
)
from reviewapp.studies.results.services import store_hit_rates
from reviewapp.studies.services import targets
from reviewapp.withdrawal.services import withdrawal
from tests.clinic import VOICE_PATHS, upload_take
from tests.fake_service import make_completion
from tests.files import build_corpus_rows, write_manifest
from tests.kill import kill_command
from tests.routes import build_route_urls

pytestmark = pytest.mark.slow

CODE = "张LEAVER7"
# Each step has distinct text, so that a failure identifies its source.
MARKERS = {
    step: f"{step}紫色长颈鹿{step}"
    for step in ("transcript", "imported", "taught", "draft", "revision", "flag", "staged", "cell")
}


def build_rows(**changes):
    rows = build_corpus_rows(people=1, split="train")
    for row in rows:
        row |= {"participant_id": CODE, "audio": f"voice-of-leaver-{row['task']}.wav"}
        row |= {"transcript": MARKERS["transcript"], "explanation:teacher": MARKERS["imported"], **changes}
    return rows


@pytest.fixture
def corpus(import_rows):
    return import_rows(
        build_rows()
        + build_corpus_rows(people=8, split="train", first=1)
        + build_corpus_rows(people=3, first=9)
    )


@pytest.fixture
def participant(corpus):
    return Participant.objects.get(code=CODE)


@pytest.fixture
def erase(run_command):
    return lambda code=CODE: run_command("withdraw", code, "--corpus", "clinic", "--erase")


@pytest.fixture
def find_traces(settings):
    """Return a function that searches every file, file name and table row for byte strings."""

    def search(secrets):
        directories = (settings.DATA_DIR, settings.MEDIA_ROOT, settings.UPLOADS_DIR, settings.RUNS_DIR)
        paths = [path for directory in directories for path in directory.rglob("*")]
        contents = {str(path): bytes(path) + (_read_bytes(path) if path.is_file() else b"") for path in paths}
        for table in apps.get_models():
            contents[table.__name__] = repr(list(table.objects.values())).encode()
        return {
            (name, location)
            for location, data in contents.items()
            for name, secret in secrets.items()
            if secret in data
        }

    return search


def _read_bytes(path):
    if path.name.endswith(("sqlite3", "-shm")):
        # Closing a file would release this process's locks on the database.
        _open_files.append(file := path.open("rb"))
        return file.read()
    return path.read_bytes()


_open_files = []


def get_secrets(participant):
    texts = MARKERS | {"code": CODE, "file name": "voice-of-leaver"}
    secrets = {name: text.encode() for name, text in texts.items()}
    # As encoded in a JSON column.
    secrets |= {f"{name}, escaped": json.dumps(text)[1:-1].encode() for name, text in texts.items()}
    for recording in Recording.objects.filter(visit__participant=participant):
        secrets |= {
            f"directory {recording.pk}": str(recording.public_id).encode(),
            f"sum {recording.pk}": recording.sha256.encode(),
        }
        for path in (recording.original, recording.playback):
            secrets[f"{path.name} {recording.pk}"] = path.read_bytes()[-900:]
    return secrets


def upload_dry_run(admin, directory, rows, name):
    write_manifest(directory, rows)
    files = [SimpleUploadedFile(path.name, path.read_bytes()) for path in directory.iterdir()]
    assert admin.post("/api/corpora/", {"name": name, "files": files, "dry_run": True}).status_code == 202


def find_broken_pages(client):
    """Return the job, run, study, experiment and corpus URLs that respond with a server error."""
    areas = {"jobs": Job, "runs": Run, "studies": Study, "experiments": Experiment, "corpora": Corpus}
    urls = {"/sources/", "/visits/", "/screenings/", "/audit/", "/status/"}
    rater = User.objects.filter_active_raters().first().pk
    for area, table in areas.items():
        for row in table.objects.all():
            urls |= {
                url for url in build_route_urls(pk=row.pk, rater=rater, extension="csv") if f"/{area}/" in url
            }
    client.raise_request_exception = False
    responses = {url: client.get(url) for url in urls}
    for response in responses.values():
        response.getvalue()  # a download can fail halfway
    return [url for url, response in responses.items() if response.status_code >= 500]


def test_no_trace_remains(
    corpus,
    participant,
    admin,
    service,
    run_command,
    run_queued_jobs,
    create_pilot_study,
    post_answers,
    sign_in,
    tiny_options,
    tmp_path,
    find_traces,
):
    boss, (first, second) = (
        admin.get("/users/").wsgi_request.user,
        participant.visits.get().recordings.order_by("pk"),
    )

    call_command("allow_sending", "--corpus", "clinic", "--host", service.host)
    service.script(
        *[make_completion(MARKERS["taught"] + "，他说话流畅，用词准确，没有明显的停顿。结论：认知正常。")] * 2
    )
    teaching.start_teacher_trial(recording=first, source_name="gemini", actor=boss)
    assert run_queued_jobs().state == "done"
    service.script("filtered")
    assert (
        run_command("teach", "--corpus", "clinic", "--source", "gemini")["failures"][0]["recording"]
        == second.code
    )

    study = create_pilot_study(corpus, splits=[(corpus, "train")], overlap=100)
    one, other = Assignment.objects.filter(case__recording=first)
    post_answers(one, revision_1=MARKERS["revision"])
    post_answers(other, action="draft", revision_1=MARKERS["draft"])
    post_answers(Assignment.objects.filter(case__recording=second)[0], flagged="on", reason=MARKERS["flag"])
    post_answers(Assignment.objects.exclude(case__recording__visit__participant=participant)[0])
    services.cancel_job(job=Job.objects.get(kind="score"), actor=None)  # it would load BERT
    store_hit_rates(study=study, progress=lambda *_: None)
    targets.create_targets_source(arm=study.arms.first(), name="revised", lowest_score=1, actor=None)

    run = run_command("train", "--corpus", "clinic", "--targets", "revised", "--epochs", 1, *tiny_options)[
        "run"
    ]
    assert run_command(
        "generate", "--run", run, "--corpus", "clinic", "--split", "train", "--max-new-tokens", 4
    )["done"]

    visit = collection.open_visit(
        reference=collection.ParticipantReference(corpus=corpus, code=CODE, returning=True), actor=boss
    )
    link = f"/collect/{Registration.objects.create(visit=visit, language='zh', confirmed_by=boss).token}/"
    assert upload_take(link, "AFT", VOICE_PATHS[0]).status_code < 300
    admin.post("/api/screenings/visit/", {"run": run, "corpus": "clinic", "participant": CODE})
    assert run_queued_jobs().state == "done"

    upload_dry_run(
        admin, tmp_path / "a", [{"recording_id": first.code, "explanation:x": MARKERS["staged"]}], "clinic"
    )
    upload_dry_run(admin, tmp_path / "b", build_rows(), "misnamed")
    upload_dry_run(admin, tmp_path / "c", [{"participant_id": "B", "audio": "bystander.wav"}], "unrelated")
    run_queued_jobs()
    run_command(
        "import_corpus",
        write_manifest(tmp_path / CODE, build_rows(label=MARKERS["cell"])),
        "--name",
        "clinic",
    )
    run_command("backup", tmp_path / "before.tar")

    secrets, others = (
        get_secrets(participant),
        corpus.recordings.exclude(visit__participant=participant).count(),
    )
    assert {name.removesuffix(", escaped") for name, _location in find_traces(secrets)} >= {
        name for name in secrets if "escaped" not in name
    }
    assert list(first.directory.glob("features/*"))
    page = admin.post(f"/participants/{participant.pk}/withdraw/", {"code": CODE}).text

    assert find_traces(secrets) == set()
    assert (
        f"Run {run} learnt from" in page
        and str(tmp_path / "before.tar") in page
        and "cogreview compact" not in page
    )
    assert AuditEvent.objects.get(action="participant.erased", actor="boss").detail == (
        f"recordings: 3; trained runs: {run}; backups: {tmp_path / 'before.tar'}"
    )
    assert sum(recording.playback.exists() for recording in Recording.objects.all()) == others == 22
    assert find_traces({"another corpus's upload": b"bystander.wav"})
    assert Client().get(link).status_code in (404, 410)
    assert find_broken_pages(admin) == []
    assert post_answers(one).status_code == 404
    assert sign_in(one.rater).get("/", follow=True).status_code == 200


def test_every_table_is_classified():
    """A table must cascade from Participant, or be listed here as containing no participant data."""
    cascading, reached = set(), {Participant}
    while reached:
        cascading |= reached
        fields = [field for table in reached for field in table._meta.get_fields(include_hidden=True)]
        links = [field for field in fields if isinstance(field, ForeignObjectRel)]
        reached = {
            link.related_model for link in links if getattr(link.on_delete, "__name__", "") == "CASCADE"
        } - cascading
    unrelated = {table.__name__ for table in set(apps.get_app_config("reviewapp").get_models()) - cascading}
    assert unrelated == {
        *("User", "Lockout", "AuditEvent", "Backup", "Worker", "Job", "Permission", "PromptOverride"),
        *("WithdrawalRecord", "Variable", "PendingImport"),
        *(
            "Corpus",
            "CorpusTask",
            "SpeechTask",
            "Source",
            "Study",
            "Arm",
            "Criterion",
            "Run",
            "Experiment",
            "Cell",
        ),
    }


def test_pages_open_without_test_set(
    corpus, admin, run_queued_jobs, erase, create_pilot_study, post_answers, tiny_models
):
    plan = {
        "name": "e",
        "preset": "voting",
        "corpora": ["clinic"],
        "seeds": [42],
        "models": {"compact": tiny_models},
    }
    plan["settings"] = {"epochs": 1, "objective": "classification"}
    assert admin.post("/api/experiments/", plan, content_type="application/json").status_code == 202
    assert run_queued_jobs().state == "done"
    create_pilot_study(corpus, blinded=True)
    for assignment in Assignment.objects.all():
        post_answers(assignment)
    first, *rest = Participant.objects.filter(split="test")
    for group in ([first], rest):
        assert [erase(participant.code)["trained_runs"] for participant in group] == [[]] * len(group)
        assert find_broken_pages(admin) == []


def test_erasure_needs_confirmation(participant, admin, run_command):
    payload = {"corpus": "clinic", "participant": CODE}
    assert (
        "not this participant"
        in admin.post(f"/participants/{participant.pk}/withdraw/", {"code": "SECRET001"}).text
    )
    preview = run_command("withdraw", CODE, "--corpus", "clinic")
    assert (preview["erased"], preview["recordings"]) == (False, 2)
    assert admin.post("/api/withdrawals/", payload).json() == preview
    assert admin.post("/api/withdrawals/", payload | {"erase": True}).json()["compacted"]
    assert admin.post("/api/withdrawals/", payload | {"erase": True}).status_code == 400


def test_duplicate_audio_is_reported(participant, import_rows, erase):
    import_rows(
        [{"participant_id": code, "audio": "voice-of-leaver-PR.wav", "recording_id": code} for code in "AB"]
    )
    import_rows([{"participant_id": "C", "audio": "voice-of-leaver-PR.wav"}], "other")
    assert sorted(erase()["copies"]) == ["clinic/A", "clinic/B", "other/C"]
    assert Recording.objects.get(code="B").same_as.code == "A"


def test_namesake_is_reported(participant, import_rows, admin, erase):
    import_rows([{"participant_id": CODE.lower(), "audio": "screened.wav"}], "screening")
    assert (
        "The corpus screening has the same code"
        in admin.get(f"/participants/{participant.pk}/withdraw/").text
    )
    assert erase()["namesakes"] == [f"screening/{CODE.lower()}"]
    assert Recording.objects.filter(corpus__name="screening").exists()


def test_moved_backups_are_counted(participant, run_command, admin, erase, tmp_path):
    paths = [tmp_path / f"nightly-{day}.tar" for day in range(3)]
    for path in paths:
        run_command("backup", path)
    for path in paths[:2]:
        path.unlink()
    page = admin.get(f"/participants/{participant.pk}/withdraw/").text
    assert ([path.name in page for path in paths], "were written: 2," in page) == ([False, False, True], True)
    done = erase()
    assert (done["backups"], len(done["moved_backups"])) == ([str(paths[2])], 2)


def test_running_job_is_stopped(participant, erase, find_traces, monkeypatch, corpus):
    recording, secrets = (
        Recording.objects.filter(visit__participant=participant).first(),
        get_secrets(participant),
    )
    job, unrelated = (
        services.create_job(
            transcripts.TranscriptionArguments(job_corpus, None), subject="", actor=None, queue=False
        )
        for job_corpus in (corpus, Corpus.objects.create(name="other"))
    )

    def write_late(_seconds):
        assert not services.update_heartbeat(job)
        (recording.directory / "features").mkdir(parents=True)
        services.append_log(job, f"{recording.code} was slow")
        services.mark_done(job, {"text": MARKERS["transcript"]})

    monkeypatch.setattr(withdrawal, "time", SimpleNamespace(sleep=write_late))
    assert erase()["stopped_jobs"] == [job.pk]
    assert find_traces(secrets) == set()
    assert [Job.objects.get(pk=row.pk).state for row in (job, unrelated)] == ["queued", "running"]


def test_queued_import_is_cancelled(participant, run_command, erase, run_queued_jobs, tmp_path, monkeypatch):
    monkeypatch.setattr(withdrawal, "STOP_TIMEOUT_SECONDS", 0)
    job = run_command("import_corpus", tmp_path / "clinic/manifest.csv", "--name", "clinic", "--queue")["job"]
    assert erase()["stopped_jobs"] == [job]
    run_queued_jobs()
    assert not Participant.objects.filter(code=CODE).exists()


def test_retry_after_permission_error(participant, erase, monkeypatch):
    directories = [recording.directory for recording in participant.visits.get().recordings.all()]

    def deny_deletion(path):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(withdrawal.shutil, "rmtree", deny_deletion)
        assert "not complete" in erase()["error_message"]
    assert erase()["recordings"] == 2
    assert AuditEvent.objects.filter(action="participant.erased").count() == 1
    assert not any(directory.exists() for directory in directories)


@pytest.mark.parametrize(
    "function_name",
    [
        "reviewapp.withdrawal.services.withdrawal:_finish_withdrawal",
        "reviewapp.withdrawal.services.withdrawal:_delete_paths",
        "reviewapp.core.db.compaction:compact_database",
    ],
    ids=["after commit", "before files", "before compaction"],
)
def test_killed_withdrawal_resumes(participant, admin, erase, find_traces, function_name):
    secrets = get_secrets(participant)
    kill_command(function_name, "withdraw", CODE, "--corpus", "clinic", "--erase")
    assert "Unfinished: 1." in admin.get("/status/").text
    assert admin.get(f"/participants/{participant.pk}/withdraw/").url == "/withdrawals/"
    result = erase()
    assert (result["recordings"], result["compacted"], find_traces(secrets)) == (2, True, set())
    assert "Unfinished: 0." in admin.get("/status/").text


def test_page_resumes_withdrawal(participant, admin, find_traces):
    secrets = get_secrets(participant)
    function_name = "reviewapp.withdrawal.services.withdrawal:_finish_withdrawal"
    kill_command(function_name, "withdraw", CODE, "--corpus", "clinic", "--erase")
    [url] = re.findall(r"/withdrawals/\d+/resume/", admin.get("/withdrawals/").text)
    assert url not in admin.post(url, follow=True).text
    assert find_traces(secrets) == set()


def test_open_snapshot_blocks_no_writer(participant, admin, erase, find_traces, monkeypatch):
    monkeypatch.setattr(compaction, "READER_TIMEOUT_SECONDS", 3)
    secrets, reading, erased = get_secrets(participant), threading.Event(), threading.Event()
    write_seconds = []

    def hold_snapshot():
        with open_read_snapshot():
            Participant.objects.count(), AuditEvent.objects.count()
            reading.set()
            erased.wait(60)
        connection.close()

    def write_repeatedly():
        while not erased.wait(0.05):
            started_at = time.monotonic()
            AuditEvent.objects.create(action="case.submitted")
            write_seconds.append(time.monotonic() - started_at)
        connection.close()

    with ThreadPoolExecutor() as pool:
        tasks = [pool.submit(hold_snapshot), pool.submit(write_repeatedly)]
        reading.wait(20)
        try:
            result = erase()
        finally:
            erased.set()
    assert ([task.exception() for task in tasks], max(write_seconds) < 2) == ([None, None], True)
    assert "cogreview compact" in result["error_message"]
    assert connection.vendor != "sqlite" or find_traces(secrets)
    assert "Unfinished: 1." in admin.get("/status/").text
    call_command("compact", "--if-pending")
    assert find_traces(secrets) == set()
    assert "Unfinished: 0." in admin.get("/status/").text


@pytest.mark.skipif(connection.vendor != "sqlite", reason="sets SQLite's size threshold")
def test_slow_rewrite_is_deferred(participant, erase, monkeypatch):
    monkeypatch.setattr(compaction, "SMALL_DATABASE_BYTES", 0)
    monkeypatch.setattr(compaction, "REWRITE_TIMEOUT_SECONDS", 0)
    assert not erase()["compacted"]
    call_command("compact")
    assert "already been erased" in erase()["error_message"]
