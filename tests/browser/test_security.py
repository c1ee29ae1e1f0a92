"""What only a browser can show: what counts as listening, and as still being there."""

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import sign_in
from tests.browser.test_rating import SETUP_SCRIPT
from tests.files import build_corpus_rows, write_manifest
from tests.server import ACCOUNTS, Server, wait_until

IMPORT = """
from django.core.management import call_command
call_command("import_corpus", %r, "--name", "c")
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("security")
    # Always on SQLite, in whose dialect the sessions are aged.
    with Server(directory, COGREVIEW_DATABASE_URL="") as site:
        site.run_command(
            "shell",
            "-c",
            IMPORT % str(write_manifest(directory / "corpus", build_corpus_rows(people=24)))
            + SETUP_SCRIPT
            + ACCOUNTS,
        )
        yield site


def test_prefetch_is_not_audited_as_played(server, open_page):
    def count(action):
        return server.run_query(f"SELECT count(*) FROM reviewapp_auditevent WHERE action = '{action}'")[0][0]

    page = open_page(server, "r1", "x")
    wait_until(lambda: count("recording.sent") == 2)
    assert count("recording.played") == 0
    with page.expect_response(lambda reply: reply.request.method == "POST" and reply.url.endswith("/audio")):
        page.keyboard.press("Space")
    assert count("recording.played") == 1


def test_typing_keeps_a_session_and_polling_does_not(server, open_page):
    def expiry():
        return server.run_query("SELECT max(expire_date) FROM django_session")

    def age_sessions(until):
        server.run_query(f"UPDATE django_session SET expire_date = {until}")

    page = open_page(server, "admin", "x")
    page.goto("/jobs/")
    age_sessions("datetime('now', '+5 minutes')")
    before = expiry()
    for _poll in range(2):
        page.wait_for_event("response", lambda reply: reply.url.endswith("/jobs/"))
    assert expiry() == before
    page.evaluate("() => { const now = Date.now; Date.now = () => now() + 61000; }")
    with page.expect_response("**/healthz"):
        page.keyboard.press("a")
    assert expiry() > before

    age_sessions("datetime('now', '-1 second')")
    expect(page.get_by_role("heading", name="登录")).to_be_visible()
    sign_in(page, "admin", "x")
    assert page.url.endswith("/jobs/")


def test_a_raters_words_survive_the_idle_timeout(server, open_page):
    page = open_page(server, "r2", "x")
    server.run_query("UPDATE django_session SET expire_date = datetime('now', '-1 second')")
    box = page.locator(".case:visible .revision textarea").first
    page.keyboard.press("e")
    box.fill("超时后写的")
    page.get_by_role("link", name="重新登录").click()
    sign_in(page, "r2", "x")
    expect(box).to_have_value("超时后写的")
