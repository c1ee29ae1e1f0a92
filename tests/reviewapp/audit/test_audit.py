import io
import zipfile
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from reviewapp.accounts.services.users import issue_token
from reviewapp.audit.services import ACCESS_INTERVAL, record_event
from reviewapp.models import Assignment, AuditEvent, User
from tests.files import read_csv


def read_events(admin, **filters):
    rows = read_csv(admin.get("/audit/events.csv", filters).getvalue())
    return [(row["actor"], row["action"], row["name"] or row["subject"]) for row in reversed(rows)]


def test_sign_in_events_omit_typed_text(admin, raters, client):
    for name, password in (("LI", "wrong"), ("my-password-in-the-wrong-box", "li"), ("li", "x")):
        client.post("/login/", {"username": name, "password": password})
    failed, succeeded = ("", "user.sign_in_failed", "li"), ("li", "user.signed_in", "li")
    assert read_events(admin, kind="sign-in") == [failed, ("", "user.sign_in_failed", ""), succeeded]
    assert read_events(admin, kind="sign-in", account="li") == [failed, succeeded]


def test_prefetched_audio_is_not_played(study, admin, sign_in):
    case = Assignment.objects.first()
    rater, url = sign_in(case.rater), case.get_absolute_url() + "audio"
    sent, played = (
        (case.rater.username, f"recording.{action}", case.case.recording.code)
        for action in ("sent", "played")
    )
    for start in (0, 100, 200):
        assert rater.get(url, headers={"Range": f"bytes={start}-"}).status_code == 206
    assert read_events(admin, kind="listening") == [sent]
    assert [rater.post(url).status_code for _ in range(2)] == [204, 204]
    AuditEvent.objects.update(at=timezone.now() - ACCESS_INTERVAL)
    rater.post(url)
    assert read_events(admin, kind="listening") == [sent, played, played]


def test_access_is_audited_after_clock_change(admin):
    admin.get("/api/jobs/")
    AuditEvent.objects.update(at=timezone.now() + timedelta(days=1))
    admin.get("/api/jobs/")
    assert AuditEvent.objects.filter(action="api.read").count() == 2


def test_every_export_is_audited(study, corpus, admin, tmp_path):
    script = Client(
        headers={"Authorization": f"Token {issue_token(user=User.objects.get(role='admin'), actor=None)}"}
    )
    manifest, recordings = f"/corpora/{corpus.pk}/manifest.csv", f"/api/corpora/{corpus.pk}/recordings/"
    admin.get(manifest)
    Client().get(manifest)
    for page in (1, 2):
        script.get(recordings, {"page": page, "page_size": 5})
    script.get("/api/explanations/", {"recording_id": "SECRET"})
    call_command("export_corpus", "clinic", "--output", tmp_path / "a.csv")
    call_command("export_ratings", "pilot", "--output", tmp_path / "b.csv")
    assert read_events(admin, kind="export") == [
        ("boss", "file.downloaded", manifest),
        ("boss", "api.read", recordings),
        ("boss", "api.read", "/api/explanations/"),
        ("", "corpus.exported", "clinic"),
        ("", "ratings.exported", "pilot"),
        ("boss", "file.downloaded", "/audit/events.csv"),
    ]


@pytest.mark.slow
def test_filter_by_participant(study, admin, post_answers, run_command):
    case = Assignment.objects.first()
    recording = case.case.recording
    code = recording.visit.participant.code
    other = Assignment.objects.exclude(case__recording__visit=recording.visit).first()
    post_answers(case)
    post_answers(other)
    admin.get(f"/recordings/{recording.public_id}/audio")
    assert read_events(admin, participant=code) == [
        (case.rater.username, "case.submitted", recording.code),
        ("boss", "recording.sent", recording.code),
    ]
    run_command("withdraw", code, "--corpus", "clinic", "--erase")
    assert read_events(admin, kind="listening") == [("boss", "recording.sent", f"recording:{recording.pk}")]
    assert code not in admin.get("/audit/").text


def test_date_filter_uses_local_time(admin):
    AuditEvent.objects.update(at="2026-03-01T23:30:00+08:00")
    days = [{"first": "2026-03-01", "last": "2026-03-01"}, {"first": "2026-03-02", "last": "2026-03-02"}]
    assert [len(read_events(admin, **filters)) for filters in days] == [1, 0]
    for bad in ({"first": "0001-01-01"}, {"last": "soon"}, {"account": "\0"}, {"kind": "x"}):
        assert admin.get("/audit/events.csv", bad).status_code == 400


def test_xlsx_rows_and_query_count(corpus, admin):
    def count_queries():
        with CaptureQueriesContext(connection) as queries:
            admin.get("/audit/")
        return len(queries)

    record_event(None, "recording.sent", corpus.recordings.first())
    AuditEvent.objects.exclude(action="recording.sent").delete()
    query_count = count_queries()
    AuditEvent.objects.bulk_create(
        AuditEvent(action="new.kind", subject=f"recording:{n}") for n in range(1200)
    )
    assert count_queries() == query_count
    book = zipfile.ZipFile(io.BytesIO(admin.get("/audit/events.xlsx").getvalue()))
    assert book.read("xl/worksheets/sheet1.xml").count(b"<row ") == 1 + AuditEvent.objects.count()
