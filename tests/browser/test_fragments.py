"""Live regions and filters in a browser."""

from uuid import UUID

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import sign_in
from tests.server import Server

pytestmark = pytest.mark.slow

SEED = """
import sys; sys.path.append(%r)
from tests.full_site import Size, seed_site
seed_site(Size(0.06, seconds=30, seeds=1))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory, pytestconfig):
    with Server(tmp_path_factory.mktemp("fragments")) as running_server:
        running_server.run_command("shell", "-c", SEED % str(pytestconfig.rootpath))
        yield running_server


@pytest.fixture
def page(server, open_page):
    return open_page(server, "paper-admin", "x")


def test_refresh_keeps_audio_focus_and_typed_text(server, page):
    page.goto("/visits/1/")
    page.get_by_label("年龄").fill("77")
    [(public_id,)] = server.run_query(
        "SELECT public_id FROM reviewapp_recording WHERE seconds = 30 AND id = 1"
    )
    audio = page.locator(f'#live audio[src$="{UUID(str(public_id))}"]')
    audio.focus()
    audio.evaluate("audio => audio.play()")
    server.run_query("UPDATE reviewapp_recording SET faults = 'clipped'")
    expect(page.locator("#live .tag.warning").first).to_be_visible()
    assert not audio.evaluate("audio => audio.paused")
    expect(audio).to_be_focused()
    expect(page.get_by_label("年龄")).to_have_value("77")


def test_region_stops_polling(server, page):
    server.run_query("UPDATE reviewapp_job SET state = 'running', heartbeat = CURRENT_TIMESTAMP WHERE id = 1")
    page.goto("/jobs/1/")
    server.run_query("UPDATE reviewapp_job SET state = 'done' WHERE id = 1")
    expect(page.locator("#live .tag.done").first).to_be_visible()
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.wait_for_timeout(2500)
    assert requests == []


@pytest.mark.parametrize(
    "fail",
    [
        lambda route: route.abort(),
        lambda route: route.fulfill(status=502, body="Bad Gateway"),
        lambda route: route.fulfill(content_type="text/html", body="<h1>Gateway sign-in</h1>"),
    ],
    ids=["disconnected", "error", "foreign-page"],
)
def test_failed_poll_is_reported_until_it_succeeds(page, fail):
    page.goto("/jobs/")
    page.route("**/jobs/", fail)
    expect(page.get_by_role("alert")).to_contain_text("无法更新本页")
    expect(page.locator("#live table")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("Gateway")
    page.unroute("**/jobs/")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_slow_figures_are_retried(page):
    page.route(
        "**/sources/",
        lambda route: route.abort() if "hx-request" in route.request.headers else route.fallback(),
    )
    page.goto("/sources/")
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.get_by_role("status")).to_have_count(0)
    page.unroute("**/sources/")
    expect(page.locator("#sources")).not_to_contain_text("…")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_filter_updates_rows_url_and_history(page):
    page.goto("/corpora/1/?page=1")
    rows, search_box = page.locator("#recordings audio"), page.get_by_role("searchbox")
    row_count = rows.count()
    search_box.fill("no such code")
    search_box.press("Enter")
    expect(rows).to_have_count(0)
    expect(search_box).to_be_focused()
    assert "no+such+code" in page.url and "page=" not in page.url
    page.go_back()
    expect(rows).to_have_count(row_count)
    expect(search_box).to_have_value("")


def test_filter_after_session_expiry_opens_the_sign_in_page(server, page):
    page.goto("/visits/")
    server.run_query("DELETE FROM django_session")
    page.get_by_role("searchbox").fill("te0")
    page.get_by_role("searchbox").press("Enter")
    page.wait_for_url("**/login/?next=**")
    sign_in(page, "paper-admin", "x")
    assert page.url.endswith("/visits/?code=te0")
