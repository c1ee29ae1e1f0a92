"""A rater's input survives failures of the tab, the connection and the server."""

import gzip
import itertools

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import sign_in
from tests.files import build_corpus_rows, read_csv, write_manifest, write_wav
from tests.server import Server

SETUP_SCRIPT = """
from reviewapp.accounts.services.users import create_user
from reviewapp.explanations.services import sources
from reviewapp.models import *
from reviewapp.studies.services import studies

raters = [create_user(username=f"r{n}", role="rater", password="x", actor=None) for n in range(26)]
arms = [(source, source.name == "teacher") for source in Source.objects.all()]
splits = [(Corpus.objects.get(), "test")]
study = studies.create_study(name="s", splits=splits, arms=arms, raters=raters, actor=None)
studies.open_study(study=study, actor=None)
sources.set_saw_label(answers={Source.objects.get(name="model"): False}, actor=None)
raters = [create_user(username="blinded", role="rater", password="x", actor=None)]
study = studies.create_study(name="b", splits=splits, arms=arms, raters=raters, blinded=True, actor=None)
studies.open_study(study=study, actor=None)
"""
pytestmark = pytest.mark.slow
RATER_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory, rows = tmp_path_factory.mktemp("rating"), build_corpus_rows(people=39)
    for row in rows:
        write_wav(directory / "corpus" / row["audio"], seconds=20)
    with Server(directory, HF_HUB_OFFLINE="1", HF_HOME=str(directory)) as running:
        running.run_command("import_corpus", write_manifest(directory / "corpus", rows), "--name", "c")
        running.run_command("shell", "-c", SETUP_SCRIPT)
        yield running


@pytest.fixture
def name():
    return f"r{next(RATER_NUMBERS)}"


@pytest.fixture
def page(server, open_page, name):
    return open_page(server, name, "x")


@pytest.fixture
def export_rows(server, name):
    return lambda: [
        row for row in read_csv(server.run_command("export_ratings", "s")) if row["rater"] == name
    ]


def get_textarea(page):
    return page.locator(".case:visible .revision textarea")


def write_revision(page, text):
    page.locator(".case:visible .scroller").focus()
    page.keyboard.press("e")
    get_textarea(page).fill(text)


def expect_state(page, state):
    expect(page.locator(".case:visible .status")).to_have_attribute("data-state", state)


def get_scores(page):
    return "".join(radio.input_value() for radio in page.locator(".case:visible .score :checked").all())


def test_double_enter_submits_once(page, export_rows):
    page.keyboard.type("5432\n\n")
    expect(page.locator(".case:visible h1")).to_contain_text("样本 2")
    expect(page.locator("#count")).to_have_text("1 / 3")
    assert [row["relevance"] + row["faithfulness"] for row in export_rows()] == ["54", "32"]
    page.wait_for_url(f"**/{page.locator('.case:visible').get_attribute('data-id')}/")
    page.go_back()
    expect_state(page, "submitted")
    page.keyboard.type("1\n")
    expect_state(page, "previous")
    assert export_rows()[0]["relevance"] == "1"


def intercept_submissions(page):
    """Return the list that collects the submit requests, which stay pending until the test continues them."""
    routes = []
    page.route("**/submit", lambda route: routes.append(route))
    page.locator(".case[hidden]").wait_for(state="attached")
    return routes


def wait_for_submission(page, routes):
    """Return the next submit request, which is sent only after the next case has been painted."""
    for _attempt in range(600):
        if routes:
            return routes.pop()
        page.wait_for_timeout(50)
    pytest.fail("Nothing was submitted.")


def test_next_case_precedes_the_response(page, export_rows):
    routes, status = intercept_submissions(page), page.locator(".case:visible .status")
    page.keyboard.type("5432 \n")
    expect(page.locator(".case:visible h1")).to_contain_text("样本 2")
    expect(status).to_have_text("正在提交上一条…")
    expect(page.locator("#count")).to_have_text("0 / 3")
    assert page.evaluate("[...document.querySelectorAll('audio')].every((item) => item.paused)")
    assert export_rows() == []
    wait_for_submission(page, routes).continue_()
    expect(status).to_have_text("上一条已提交。")
    expect(page.locator("#count")).to_have_text("1 / 3")
    assert len(export_rows()) == 2


def test_failed_submission_restores_its_case(page, export_rows):
    routes, heading = intercept_submissions(page), page.locator(".case:visible h1")
    page.keyboard.type("5432\n")
    expect(heading).to_contain_text("样本 2")
    page.keyboard.type("11")
    wait_for_submission(page, routes).abort()
    expect(heading).to_contain_text("样本 1")
    for key in ("Escape", "Backspace", "1", "Space", "Enter"):  # still meant for the second case
        page.keyboard.press(key)
    page.get_by_role("button", name="去看看").click()
    expect(page.locator(".case:visible .status")).to_contain_text("提交")
    assert (get_scores(page), export_rows(), routes) == ("5432", [], [])
    page.unroute("**/submit")
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_have_text("1 / 3")
    assert get_scores(page) == "11"
    page.keyboard.type("23\n")
    expect(page.locator("#count")).to_have_text("2 / 3")
    assert sorted(row["relevance"] + row["faithfulness"] for row in export_rows()) == ["11", "23", "32", "54"]


def test_second_submission_is_queued(page, export_rows):
    routes = intercept_submissions(page)
    page.keyboard.type("5432\n")
    expect(page.locator(".case:visible h1")).to_contain_text("样本 2")
    page.keyboard.type("1123\n")
    first = wait_for_submission(page, routes)
    page.wait_for_timeout(200)
    assert routes == []
    first.continue_()
    wait_for_submission(page, routes).continue_()
    expect(page.locator("#count")).to_have_text("2 / 3")
    assert sorted(row["relevance"] + row["faithfulness"] for row in export_rows()) == ["11", "23", "32", "54"]


def test_late_response_keeps_the_current_case(page):
    routes = intercept_submissions(page)
    second = page.locator(".case[hidden]").get_attribute("data-id")
    (other := page.context.new_page()).goto(f"/review/{second}/")
    other.keyboard.type("3333\n")
    expect(other.locator("#count")).to_have_text("1 / 3")
    page.keyboard.type("5432\n")
    expect(page.locator(".case:visible h1")).to_contain_text("样本 2")
    wait_for_submission(page, routes).continue_()
    expect(page.locator("#count")).to_have_text("2 / 3")
    page.keyboard.type("1")
    expect_state(page, "conflict")


def test_hung_prefetch_does_not_block_submit(page, export_rows):
    page.route("**/following", lambda route: None)
    with page.expect_request("**/following"):
        page.reload()
    page.keyboard.type("5432\n")
    expect(page.locator("#count")).to_have_text("1 / 3")
    expect(page.locator(".case:visible h1")).to_contain_text("样本 2")
    assert len(export_rows()) == 2


def flag_and_submit(page):
    """Submit a flag. Its case stays displayed until the response arrives."""
    page.locator(".case:visible").get_by_label("无法评分", exact=True).check()
    page.locator(".case:visible [name=reason]").fill("听不清")
    page.get_by_role("button", name="提交并继续").click()


def test_change_after_submit_stays_a_draft(page, export_rows):
    routes = intercept_submissions(page)
    flag_and_submit(page)
    late_reply = (submission := wait_for_submission(page, routes)).fetch()
    page.locator(".case:visible [name=reason]").fill("录的是家属")
    expect_state(page, "saved")
    submission.fulfill(response=late_reply)
    page.unroute("**/submit")
    page.wait_for_timeout(500)
    expect_state(page, "saved")
    page.get_by_role("button", name="提交并继续").click()
    expect_state(page, "previous")
    assert [row["flag"] for row in export_rows()] == ["录的是家属"] * 2


@pytest.mark.parametrize("submit", [flag_and_submit, lambda page: page.keyboard.type("5432\n")])
def test_unload_prompts_during_submit(page, submit):
    routes = intercept_submissions(page)
    page.locator(".case:visible .instruction").click()  # a browser asks only on a page that was used
    submit(page)
    wait_for_submission(page, routes)
    with page.context.expect_event("dialog") as dialog:
        page.close(run_before_unload=True)
    assert dialog.value.type == "beforeunload"


def test_successful_retry_is_reported(page):
    routes = intercept_submissions(page)
    page.keyboard.type("5432\n")
    wait_for_submission(page, routes).abort()
    page.route("**/draft", lambda route: route.abort())
    page.get_by_role("button", name="去看看").click()
    page.keyboard.press("Enter")
    wait_for_submission(page, routes).continue_()
    expect_state(page, "previous")


def test_stale_tab_loads_final_scores(server, open_page):
    page = open_page(server, "blinded", "x")
    (other := page.context.new_page()).goto("/")
    for _case in range(2):  # all of one participant
        step = other.locator(".case:visible").get_attribute("data-id")
        other.keyboard.type("54\n")
        expect(other.locator(f".case[data-id='{step}']")).to_have_count(0)
    page.keyboard.type("11")
    page.get_by_role("button", name="载入那边的版本").click()
    expect_state(page, "final")
    assert (get_scores(page), page.evaluate("localStorage.length")) == ("54", 0)


def test_typing_and_ime_disable_shortcuts(page):
    write_revision(page, "")
    page.keyboard.type("12 b\n3")
    input_method = page.context.new_cdp_session(page)
    input_method.send("Input.imeSetComposition", {"text": "ting", "selectionStart": 4, "selectionEnd": 4})
    input_method.send(
        "Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Escape", "windowsVirtualKeyCode": 229}
    )
    input_method.send("Input.insertText", {"text": "停顿"})
    expect(get_textarea(page)).to_be_focused()
    expect(get_textarea(page)).to_have_value("12 b\n3停顿")
    page.keyboard.press("Escape")
    input_method.send(
        "Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "1", "windowsVirtualKeyCode": 229}
    )
    assert get_scores(page) == ""


def test_missing_fields_are_highlighted(page, export_rows):
    page.keyboard.type("543\n")
    expect(page.locator(".missing")).to_have_attribute("aria-label", "model 证据忠实度")
    expect_state(page, "saved")
    expect(page.locator(".case:visible .status")).to_contain_text("还有一项未评分")
    page.keyboard.type("2")
    write_revision(page, "")
    page.get_by_role("button", name="提交并继续").click()
    expect(page.locator(".case:visible .status")).to_contain_text("修订框是空的")
    assert export_rows() == []
    page.get_by_role("button", name="恢复原文").click()
    expect(get_textarea(page)).to_have_value(page.locator(".case:visible .original").first.inner_text())


def test_reload_keeps_unsaved_input(page):
    page.keyboard.type("54")
    write_revision(page, "\n刚写的")
    page.reload()
    expect_state(page, "saved")
    page.reload()
    assert (get_scores(page), get_textarea(page).input_value()) == ("54", "\n刚写的")


def test_offline_draft_survives_tab_close(page, server, open_page, name):
    context = page.context
    context.set_offline(True)
    page.keyboard.type("12")
    write_revision(page, "断网时写的")
    expect_state(page, "offline")
    page.close()
    context.set_offline(False)
    (reopened := context.new_page()).goto("/")
    expect_state(reopened, "saved")
    assert reopened.evaluate("localStorage.length") == 0
    other_browser = open_page(server, name, "x")
    assert (get_scores(other_browser), get_textarea(other_browser).input_value()) == ("12", "断网时写的")


def amend_offline(page):
    """Submit a case, change its first score to 1 while offline, and close the tab. Return the case's URL."""
    case_url = f"/review/{page.locator('.case:visible').get_attribute('data-id')}/"
    page.keyboard.type("5432\n")
    expect(page.locator("#count")).to_have_text("1 / 3")
    page.goto(case_url)
    expect_state(page, "submitted")
    page.context.set_offline(True)
    page.keyboard.type("1")
    expect_state(page, "offline")
    page.close()
    page.context.set_offline(False)
    return case_url


@pytest.mark.parametrize("path", ["/", "/review/"])
def test_offline_amendment_is_sent_from_any_page(page, server, open_page, name, path):
    case_url = amend_offline(page)
    (reopened := page.context.new_page()).goto(path)
    expect(reopened.get_by_text("断网时所做的修改已保存为草稿")).to_be_visible()
    assert reopened.evaluate("localStorage.length") == 0
    (other_browser := open_page(server, name, "x")).goto(case_url)
    assert get_scores(other_browser) == "1432"


def test_offline_amendment_does_not_overwrite_a_newer_one(page, server, open_page, name):
    case_url = amend_offline(page)
    (other_browser := open_page(server, name, "x")).goto(case_url)
    other_browser.keyboard.type("2")
    expect_state(other_browser, "saved")
    (reopened := page.context.new_page()).goto("/review/")
    expect(reopened.get_by_role("alert")).to_contain_text("未能保存")
    reopened.get_by_role("button", name="放弃这些修改").click()
    reopened.goto(case_url)
    assert get_scores(reopened) == "2432"


def test_killed_server_is_not_success(page, server, export_rows):
    page.locator(".case[hidden]").wait_for(state="attached")
    server.kill()
    page.keyboard.type("5432\n")
    page.get_by_role("button", name="去看看").click()
    expect(page.locator(".case:visible .status")).to_contain_text("未提交")
    server.start()
    expect_state(page, "saved")
    assert export_rows() == []
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_have_text("1 / 3")
    assert len(export_rows()) == 2


def test_expired_session_keeps_input(page, name):
    page.context.clear_cookies(name="sessionid")
    write_revision(page, "过期后写的")
    page.get_by_role("link", name="重新登录").click()
    sign_in(page, name, "x")
    expect_state(page, "saved")
    expect(get_textarea(page)).to_have_value("过期后写的")


def test_two_tabs_report_a_conflict(page):
    (other := page.context.new_page()).goto("/")
    write_revision(page, "第一个标签页")
    expect_state(page, "saved")
    write_revision(other, "第二个标签页")
    other.get_by_role("button", name="保留这里的版本").click()
    expect_state(other, "saved")
    write_revision(page, "又改了")
    page.get_by_role("button", name="载入那边的版本").click()
    expect(get_textarea(page)).to_have_value("第二个标签页")


def test_flag_is_stored_with_its_reason(page, export_rows):
    page.locator(".case:visible").get_by_label("无法评分", exact=True).check()
    page.locator(".case:visible [name=reason]").fill("录的是家属的声音")
    page.get_by_role("button", name="提交并继续").dblclick()
    expect(page.locator(".case:visible h1")).to_contain_text("样本 2")
    assert [row["flag"] for row in export_rows()] == ["录的是家属的声音"] * 2


def test_player_controls(page):
    audio, wave = page.locator(".case:visible audio"), page.locator(".case:visible .waveform input")
    page.wait_for_function("() => document.querySelector('audio').readyState >= 3")
    wave.click()
    assert audio.evaluate("audio => audio.currentTime") == pytest.approx(10, abs=0.2)
    page.get_by_role("button", name="后退 5 秒").click()
    assert audio.evaluate("audio => audio.currentTime") == pytest.approx(5, abs=0.2)
    page.locator(".case:visible select").select_option("1.5")
    page.keyboard.press("Space")
    page.wait_for_function("() => document.querySelector('audio').currentTime > 5.5")
    assert audio.evaluate("audio => [audio.playbackRate, audio.duration]") == [1.5, 20]


def test_home_page_takes_the_case_url(page, server):
    assert page.goto("/").request.redirected_from is None
    assert page.url == f"{server.url}/review/{page.locator('.case:visible').get_attribute('data-id')}/"


def test_assets_are_under_200_kb(page):
    urls = page.evaluate("performance.getEntriesByType('resource').map((item) => item.name)")
    code = [page.request.get(url).body() for url in urls if url.endswith((".js", ".css"))]
    assert len(code) >= 2 and sum(len(gzip.compress(body)) for body in code) < 200_000
