import re
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.core.management import call_command
from django.db import connection
from django.test import Client
from django.utils import timezone
from rest_framework.authtoken.models import Token

from modeling.errors import InvalidStateError
from reviewapp.accounts.services.users import User, create_user, get_setup_token, set_active
from reviewapp.models import AuditEvent, Lockout
from tests.files import build_corpus_rows, write_manifest
from tests.routes import build_route_urls
from tests.server import Server


def can_sign_in(username, password):
    return Client().post("/login/", {"username": username, "password": password}).status_code == 302


def find_credential(response, name):
    return re.search(f'<code id="{name}">(.+?)</code>', response.text)[1]


def test_setup_link_works_once(client):
    link = f"/setup/{get_setup_token()}/"
    assert client.get("/setup/guess/").status_code == 404
    assert (
        "too short"
        in client.post(link, {"username": "主任", "new_password1": "abc", "new_password2": "abc"}).text
    )
    client.post(
        link, {"username": "主任", "new_password1": "correct horse", "new_password2": "correct horse"}
    )
    assert client.get("/users/").status_code == 200
    assert Client().get(link).status_code == 404


def test_add_user_and_reset_password(admin):
    first = find_credential(admin.post("/users/", {"username": "Zhao", "role": "rater"}), "password")
    assert can_sign_in("zhao", first)
    assert "is taken" in admin.post("/users/", {"username": "ZHAO", "role": "rater"}).text
    pk = User.objects.get(username="Zhao").pk
    second = find_credential(admin.post(f"/users/{pk}/password/"), "password")
    assert (can_sign_in("Zhao", first), can_sign_in("Zhao", second)) == (False, True)


def test_disabled_user_is_signed_out(admin, raters, sign_in):
    client = sign_in(raters[0])
    admin.post(f"/users/{raters[0].pk}/disable/")
    assert client.get("/review/").url.startswith("/login/")


def test_reset_password_command(admin):
    assert can_sign_in("boss", call_command("reset_password", "boss"))


def test_admins_cannot_disable_each_other(admin):
    first = User.objects.get()
    second = create_user(username="deputy", role="admin", password="x", actor=None)
    set_active(user=second, active=False, actor=first)
    with pytest.raises(InvalidStateError):
        set_active(user=first, active=False, actor=second)
    assert can_sign_in("boss", "x")


def test_command_enables_a_disabled_admin(admin):
    User.objects.update(is_active=False)
    assert can_sign_in("boss", call_command("reset_password", "boss"))


def test_lockout_ends_after_clock_is_set_back(admin):
    guess_password("boss")
    Lockout.objects.update(last_failure=timezone.now() + timedelta(days=1))
    assert can_sign_in("boss", "x")


def test_change_requires_old_password(raters, sign_in):
    client, new = sign_in(raters[0]), {"new_password1": "correct horse", "new_password2": "correct horse"}
    client.post("/password/", {"old_password": "wrong", **new})
    assert not can_sign_in("li", "correct horse")
    client.post("/password/", {"old_password": "x", **new})
    assert can_sign_in("li", "correct horse")


def test_new_passwords_must_match(raters, sign_in):
    data = {"old_password": "x", "new_password1": "correct horse", "new_password2": "correct house"}
    assert "didn’t match" in sign_in(raters[0]).post("/password/", data).text
    assert can_sign_in("li", "x")


def test_new_token_replaces_old(admin):
    tokens = [find_credential(admin.post("/users/token/"), "token") for _ in range(2)]
    responses = [Client().get("/api/jobs/", headers={"Authorization": f"Token {token}"}) for token in tokens]
    assert [response.status_code for response in responses] == [401, 200]


def guess_password(username, times=5):
    for _ in range(times):
        page = Client().post("/login/", {"username": username, "password": "wrong"})
    return re.search('role="alert">([^<]+)<', page.text)[1]


def test_five_failures_lock_one_username(admin, raters):
    assert guess_password("li", 4) == guess_password("nobody", 4) and "is wrong" in guess_password("wang", 4)
    assert guess_password("LI", 1) == guess_password("nobody", 1) and "Too many" in guess_password("ｌｉ", 1)
    assert (can_sign_in("li", "x"), can_sign_in("wang", "x")) == (False, True)
    assert "is wrong" in guess_password("wang", 4)
    assert admin.get("/users/").text.count("Locked out") == 1
    admin.post(f"/users/{raters[0].pk}/unlock/")
    assert can_sign_in("li", "x")


def test_lockout_expires_or_is_reset(admin):
    guess_password("boss")
    Lockout.objects.update(last_failure=timezone.now() - timedelta(minutes=15))
    assert can_sign_in("boss", "x")
    guess_password("boss")
    assert can_sign_in("boss", call_command("reset_password", "boss"))


@pytest.mark.slow
def test_concurrent_guesses_are_limited(raters):
    def guess_once(_number):
        guess_password("li", 1)
        connection.close()

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(guess_once, range(24)))
    assert AuditEvent.objects.filter(action="user.sign_in_failed").count() == 5


def test_password_change_has_lockout(raters, sign_in):
    client = sign_in(raters[0])
    for current in "abcdex":
        page = client.post(
            "/password/",
            {"old_password": current, "new_password1": "correct horse", "new_password2": "correct horse"},
        )
    assert "Too many" in page.text


def test_temporary_password_must_change(admin, client):
    first = find_credential(admin.post("/users/", {"username": "deputy-head", "role": "admin"}), "password")
    client.post("/login/", {"username": "deputy-head", "password": first})
    for weak in (first, "Deputy-Head", "12345678901", "password1", "abc"):
        client.post("/password/", {"old_password": first, "new_password1": weak, "new_password2": weak})
    responses = [client.get("/corpora/"), client.get("/api/corpora/"), client.post("/users/token/")]
    assert {response.url for response in responses} == {"/password/"}
    client.post(
        "/password/",
        {"old_password": first, "new_password1": "correct horse", "new_password2": "correct horse"},
    )
    assert client.get("/corpora/").status_code == 200
    client.post(
        "/login/", {"username": "deputy-head", "password": call_command("reset_password", "deputy-head")}
    )
    assert client.get("/corpora/").url == "/password/"


def test_only_activity_extends_session(admin):
    def measure_minutes_left(request):
        Session.objects.update(expire_date=timezone.now() + timedelta(minutes=1))
        request()
        return round((Session.objects.get().expire_date - timezone.now()) / timedelta(minutes=1))

    assert measure_minutes_left(lambda: admin.get("/jobs/", headers={"Accept": "*/*"})) == 1
    assert measure_minutes_left(lambda: admin.post(f"/review/{uuid.uuid4()}/draft")) == 1
    assert measure_minutes_left(lambda: admin.get("/jobs/", headers={"Accept": "text/html,*/*"})) == 30
    assert measure_minutes_left(lambda: admin.post("/language/")) == 30
    Session.objects.update(expire_date=timezone.now())
    assert admin.get("/jobs/", headers={"Accept": "text/html"}).url.startswith("/login/")


@pytest.mark.slow
@pytest.mark.parametrize("steps", [["token/revoke"], ["password"], ["disable", "enable"]])
def test_token_is_hashed_and_revoked(admin, sign_in, steps):
    deputy = create_user(username="deputy", role="admin", password="x", actor=None)
    browser = sign_in(deputy)
    token = find_credential(browser.post("/users/token/"), "token")

    def get_status(key):
        return Client().get("/api/jobs/", headers={"Authorization": f"Token {key}"}).status_code

    assert (get_status(token), get_status(Token.objects.get().key)) == (200, 401)
    for step in steps:
        admin.post(f"/users/{deputy.pk}/{step}/")
    assert get_status(token) == 401
    assert browser.get("/jobs/").status_code == (200 if steps == ["token/revoke"] else 302)


@pytest.mark.slow
def test_every_route_has_security_headers(study, admin):
    for url in build_route_urls(
        pk=study.pk, public_id=study.cases.first().recording.public_id, extension="csv"
    ):
        headers = admin.get(url).headers
        assert "no-store" in headers["Cache-Control"] and headers["X-Content-Type-Options"] == "nosniff", url
        policy = headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'self';") and "script-src" not in policy, url


@pytest.mark.parametrize(
    ("url", "suffix"), [("/jobs/", ""), ("/api/docs/", "; style-src 'self' 'unsafe-inline'")]
)
def test_content_security_policy(admin, url, suffix):
    assert admin.get(url).headers["Content-Security-Policy"] == (
        "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
        f"form-action 'self'; frame-ancestors 'none'{suffix}"
    )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such permissions")
def test_data_directory_becomes_private(tmp_path):
    (directory := tmp_path / "data").mkdir()
    directory.chmod(0o777)
    server = Server(tmp_path)
    server.run_command("migrate")
    server.run_command(
        "import_corpus", write_manifest(tmp_path / "in", build_corpus_rows(people=1)), "--name", "clinic"
    )
    assert list(directory.rglob("playback.flac"))
    assert [path for path in (directory, *directory.rglob("*")) if path.stat().st_mode & 0o077] == []
