import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("Chromium is not on the PATH, and CHROMIUM is not set")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_page(browser):
    """Open a fresh browser profile on a server. The test fails on a script error or an outside request."""
    contexts, faults = [], []

    def open_page(server, username=None, password=None, **options):
        context = browser.new_context(
            base_url=server.url, **{"viewport": {"width": 1366, "height": 768}} | options
        )
        contexts.append(context)
        local = (server.url, "data:", "blob:")
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
        context.on(
            "console", lambda line: "Content Security Policy" in line.text and faults.append(line.text)
        )
        context.on("dialog", lambda dialog: dialog.accept())
        page = context.new_page()
        if username:
            page.goto("/")
            sign_in(page, username, password or server.get_password(username))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def sign_in(page, username, password):
    page.get_by_label("用户名").fill(username)
    page.get_by_label("密码").fill(password)
    with page.expect_navigation():
        page.get_by_role("button", name="登录").click()


def choose_password(page, temporary):
    page.get_by_label("当前密码").fill(temporary)
    for label in ("新密码", "再次输入新密码"):
        page.get_by_label(label, exact=True).fill("a long password")
    with page.expect_navigation():
        page.get_by_role("button", name="保存").click()
