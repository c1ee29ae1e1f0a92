import hashlib
import io
import json
import shutil
import sys
import tarfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from django.apps import apps
from django.core.cache import cache
from django.core.management import call_command
from django.db import OperationalError, connection

from reviewapp import migrations
from reviewapp.accounts.services.users import create_user, issue_token
from reviewapp.backup import archive as container
from reviewapp.models import Assignment, AuditEvent, Backup, Participant, Recording, Submission, User
from tests.files import build_corpus_rows
from tests.kill import kill_command

pytestmark = pytest.mark.slow

LATER_RELEASE = """
from django.db import migrations, models

def copy_names(apps, editor):
    apps.get_model("reviewapp", "Participant").objects.update(title=models.F("code"))

class Migration(migrations.Migration):
    dependencies = [("reviewapp", "%s")]
    operations = [
        migrations.AddField("participant", "title", models.TextField(null=True)),
        migrations.RunPython(copy_names, migrations.RunPython.noop),
        migrations.AddField("participant", "subtitle", models.TextField(null=True)),
    ]
"""


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "site.tar"


@pytest.fixture
def reset_site(settings, tmp_path_factory):
    def reset():
        call_command("flush", interactive=False, verbosity=0)
        for name in ("MEDIA_ROOT", "RUNS_DIR"):
            setattr(settings, name, tmp_path_factory.mktemp(name))

    return reset


def read_rows():
    tables = set(apps.get_app_config("reviewapp").get_models()) - {Backup, AuditEvent}
    return {table.__name__: list(table.objects.order_by("pk").values()) for table in tables}


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def rewrite_archive(archive, changes):
    """Apply `changes` to the members and recompute the checksums."""
    with tarfile.open(archive) as tar:
        members = {
            member.name: tar.extractfile(member).read() for member in tar if member.name != "SHA256SUMS"
        }
    for name, change in changes.items():
        members[name] = change(members.get(name))
    with archive.open("wb") as file:
        container.write_archive(
            ((name, io.BytesIO(data)) for name, data in members.items()), file, archive.parent
        )


def run_during_backup(monkeypatch, action):
    """Call `action` on another connection, immediately after the backup opens its snapshot."""
    write_archive, pending = container.write_archive, [action]

    def interrupt_members(members):
        yield next(members)
        while pending:
            with ThreadPoolExecutor() as pool:
                pool.submit(lambda: (pending.pop()(), connection.close())).result(timeout=20)
        yield from members

    monkeypatch.setattr(
        container, "write_archive", lambda members, *rest: write_archive(interrupt_members(members), *rest)
    )


def test_restore_clears_cache(corpus, run_command, archive, reset_site):
    run_command("backup", archive)
    reset_site()
    cache.set("quotes", "of explanations whose ids will be used again")
    run_command("restore", archive)
    assert cache.get("quotes") is None


def test_round_trip(study, post_answers, run_command, archive, reset_site, settings):
    post_answers(Assignment.objects.first(), revision_1='改过的\n"文字"\u2028 \\u0000 😀')
    Recording.objects.filter(pk=Recording.objects.first().pk).update(same_as=Recording.objects.last())
    before = read_rows(), read_files(settings.MEDIA_ROOT)
    assert run_command("backup", archive)["bytes"] == archive.stat().st_size
    reset_site()
    assert run_command("restore", archive)["recordings"] == 12
    assert (read_rows(), read_files(settings.MEDIA_ROOT)) == before
    assert list(read_files(settings.UPLOADS_DIR)) == []


def test_deleted_id_is_not_reused(corpus, run_command, archive, reset_site):
    deleted = Participant.objects.create(corpus=corpus, code="gone").pk
    Participant.objects.filter(pk=deleted).delete()
    run_command("backup", archive)
    reset_site()
    run_command("restore", archive)
    assert Participant.objects.create(corpus=corpus, code="new").pk == deleted + 1


def test_archive_has_no_secrets(corpus, admin, run_command, archive, settings, monkeypatch):
    monkeypatch.setenv("COGREVIEW_LLM_API_KEY", "sk-not-for-backups")
    token = issue_token(user=User.objects.get(), actor=None)
    (cache := Recording.objects.first().directory / "features").mkdir()
    (cache / "a.safetensors").write_text("cached features")
    run_command("backup", archive)
    secrets = ("sk-not-for-backups", token, admin.session.session_key, settings.SECRET_KEY, "cached features")
    assert [secret for secret in secrets if secret.encode() in archive.read_bytes()] == []
    assert sys.platform == "win32" or archive.stat().st_mode & 0o777 == 0o600
    with tarfile.open(archive) as tar:
        checksums = dict(
            line.split()[::-1] for line in tar.extractfile("SHA256SUMS").read().decode().splitlines()
        )
        assert checksums["backup.json"] == hashlib.sha256(tar.extractfile("backup.json").read()).hexdigest()


def test_concurrent_writes_are_excluded(
    study, post_answers, import_rows, run_command, archive, reset_site, monkeypatch, settings
):
    first, second = Assignment.objects.all()[:2]
    post_answers(first)
    before = read_rows(), read_files(settings.MEDIA_ROOT)
    run_during_backup(
        monkeypatch,
        lambda: (post_answers(second), import_rows(build_corpus_rows(people=1, first=50), "late")),
    )
    run_command("backup", archive)
    assert Submission.objects.count() == 2
    early, late = (Participant.objects.filter(corpus__name=name).last() for name in ("clinic", "late"))
    assert [
        [backup.path for backup in Backup.objects.filter_containing(participant)]
        for participant in (early, late)
    ] == [
        [str(archive)],
        [],
    ]
    reset_site()
    run_command("restore", archive)
    assert (read_rows(), read_files(settings.MEDIA_ROOT)) == before
    assert Backup.objects.filter_containing(early).get().path == str(archive)


def test_concurrent_deletion_is_retried(corpus, run_command, archive, reset_site, monkeypatch):
    deleted = Recording.objects.first()
    run_during_backup(monkeypatch, lambda: (deleted.delete(), shutil.rmtree(deleted.directory)))
    assert run_command("backup", archive)["without_audio"] == []
    reset_site()
    run_command("restore", archive)
    assert [recording.playback.exists() for recording in Recording.objects.all()] == [True] * 11


def test_missing_audio_is_reported(corpus, run_command, archive):
    (lost := Recording.objects.first()).original.unlink()
    assert run_command("backup", archive)["without_audio"] == [f"clinic/{lost.code}"]


def test_nothing_is_overwritten(corpus, run_command, archive, settings):
    run_command("backup", archive)
    public_id = Recording.objects.first().public_id
    assert "already exists" in run_command("backup", archive)["error_message"]
    assert "outside the data folder" in run_command("backup", settings.MEDIA_ROOT / "b.tar")["error_message"]
    assert "already holds a corpus" in run_command("restore", archive)["error_message"]
    call_command("flush", interactive=False, verbosity=0)
    Recording(public_id=public_id).original.write_bytes(b"differs from the archive")
    assert "already holds files" in run_command("restore", archive)["error_message"]
    create_user(username="only", role="admin", password="x", actor=None)
    assert "or an account" in run_command("restore", archive)["error_message"]


def list_copies(run_command):
    return run_command("withdraw", "SECRET000", "--corpus", "clinic")["backups"]


def test_full_target_disk_leaves_no_copy(corpus, admin, run_command, settings, tmp_path):
    resource = pytest.importorskip("resource")
    (directory := tmp_path / "backups").mkdir()
    (settings.MEDIA_ROOT / "large").write_bytes(bytes(30_000_000))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (25_000_000, limits[1]))
    try:
        result = run_command("backup", directory / "site.tar")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ("too large" in result["error_message"], list(directory.iterdir())) == (True, [])
    assert not Backup.objects.filter_containing(Participant.objects.first())
    assert "too large" in admin.get("/status/").text


@pytest.mark.parametrize("allowed_write_count", [0, 1])
def test_full_data_disk_hides_no_copy(corpus, run_command, archive, allowed_write_count):
    writes = []

    def fail_writes(execute, sql, *arguments):
        if sql.startswith(("INSERT", "UPDATE")):
            writes.append(sql)
            if len(writes) > allowed_write_count:
                raise OperationalError("database or disk is full")
        return execute(sql, *arguments)

    with connection.execute_wrapper(fail_writes), pytest.raises(OperationalError):
        run_command("backup", archive)
    copies = [str(path) for path in archive.parent.glob("*site.tar*")]
    assert (list_copies(run_command), len(copies)) == (copies, allowed_write_count)


def test_killed_backup_is_listed_then_deleted(corpus, admin, run_command, archive, tmp_path_factory):
    kill_command("reviewapp.backup.creation:find_fault", "backup", archive, call_number=5)
    [partial] = archive.parent.glob(".*")
    assert list_copies(run_command) == [str(partial)]
    assert "The process was interrupted" in admin.get("/status/").text
    run_command("backup", elsewhere := tmp_path_factory.mktemp("elsewhere") / "site.tar")
    assert (partial.exists(), list_copies(run_command)) == (False, [str(elsewhere)])


def test_running_backup_is_listed_and_kept(corpus, run_command, archive, monkeypatch):
    listed, second = [], archive.with_name("second.tar")
    run_during_backup(
        monkeypatch, lambda: (listed.extend(list_copies(run_command)), run_command("backup", second))
    )
    assert "error_message" not in run_command("backup", archive)
    assert (listed, list_copies(run_command)) == ([str(archive)], [str(second), str(archive)])


@pytest.mark.parametrize(
    ("function_name", "call_number"),
    [
        ("reviewapp.backup.archive:_extract_member", 50),
        ("reviewapp.backup.restoration:_move_file", 5),
        ("shutil:rmtree", 2),  # After the commit.
    ],
)
def test_killed_restore_succeeds_again(
    corpus, run_command, archive, reset_site, settings, function_name, call_number
):
    expected = read_rows(), read_files(settings.MEDIA_ROOT)
    run_command("backup", archive)
    reset_site()
    kill_command(function_name, "restore", archive, call_number=call_number)
    assert run_command("restore", archive)["recordings"] == 12
    assert (read_rows(), read_files(settings.MEDIA_ROOT)) == expected
    assert read_files(settings.UPLOADS_DIR) == {}


def patch_description(**changes):
    return {"backup.json": lambda text: json.dumps(json.loads(text) | changes).encode()}


def test_invalid_archive_changes_nothing(corpus, run_command, archive, reset_site, settings):
    run_command("backup", archive)
    original = archive.read_bytes()
    reset_site()
    before = read_rows()

    def get_restore_error():
        result = run_command("restore", archive)
        assert (read_rows(), read_files(settings.MEDIA_ROOT), read_files(settings.UPLOADS_DIR)) == (
            before,
            {},
            {},
        )
        return result["error_message"]

    for content, expected in [
        (
            original.replace(b'"code": "SECRET001", "split"', b'"code": "SECRET00X", "split"'),
            "participant.jsonl fails its checksum",
        ),
        (original.replace(b"WAVEfmt", b"WAVEfmT", 1), "original fails its checksum"),
        (original[: len(original) // 2], "incomplete"),
        (original[: original.index(b"SHA256SUMS")], "incomplete"),
        (b"", "not a CogReview backup"),
        (b"participant_id,audio\n" * 100, "not a CogReview backup"),
    ]:
        archive.write_bytes(content)
        assert expected in get_restore_error()
    for changes, expected in [
        (patch_description(format=2), "newer"),
        (patch_description(migrations=[["reviewapp", "9999_future"]]), "newer"),
        ({"tables/reviewapp.visit.jsonl": lambda text: text.replace(b'"mmse"', b'"unknown"')}, "newer"),
        ({"tables/reviewapp.corpus.jsonl": lambda text: b""}, "do not fit"),
        ({"tables/reviewapp.corpus.jsonl": lambda text: b"{"}, "do not fit"),
        ({"tables/reviewapp.corpus.jsonl": lambda text: b"[" * 10**6}, "do not fit"),
        ({"backup.json": lambda text: b"[" * 10**6}, "not a CogReview backup"),
        ({"../escaped": lambda _: b"x"}, "not a CogReview backup"),
    ]:
        archive.write_bytes(original)
        rewrite_archive(archive, changes)
        assert expected in get_restore_error()


def test_restore_migrates_forward(corpus, run_command, archive, reset_site, settings, tmp_path, monkeypatch):
    run_command("backup", archive)
    reset_site()
    later = shutil.copytree(Path(migrations.__file__).parent, tmp_path / "later_migrations")
    newest = max(later.glob("0*.py")).stem
    (later / "9000_title.py").write_text(LATER_RELEASE % newest)
    monkeypatch.syspath_prepend(tmp_path)
    settings.MIGRATION_MODULES = {"reviewapp": later.name}
    call_command("migrate", verbosity=0)
    try:
        run_command("restore", archive)
        with connection.cursor() as cursor:
            cursor.execute("SELECT title, subtitle FROM reviewapp_participant ORDER BY code")
            assert cursor.fetchall() == [(f"SECRET{number:03}", None) for number in range(6)]
    finally:
        call_command("migrate", "reviewapp", newest, verbosity=0)


def test_memory_is_bounded(corpus, run_command, archive, settings):
    AuditEvent.objects.bulk_create(AuditEvent(detail="x" * 5000) for _ in range(10_000))
    Recording.objects.first().original.write_bytes(bytes(50_000_000))
    tracemalloc.start()
    try:
        run_command("backup", archive)
        container.extract_archive(archive, settings.UPLOADS_DIR)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (archive.stat().st_size > 100e6, peak < 20e6) == (True, True)
