"""The demo, from an installed wheel. `make screenshots` keeps what these tests see."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.server import Server


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    directory, checkout = tmp_path_factory.mktemp("demo"), Path(__file__).parents[2]
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", directory / "site"]
    subprocess.run([*install, checkout], check=True)
    with Server(
        directory, "demo", [directory / "site/bin/cogreview"], PYTHONPATH=str(directory / "site")
    ) as server:
        assert str(directory).encode() in server.run_command(
            "shell", "-c", "import reviewapp; print(reviewapp)"
        )
        yield server


def save_screenshot(page, name):
    if directory := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{directory}/{name}.png")


def test_demo_case_has_a_picture(demo, open_page):
    page = open_page(demo, "rater1")
    expect(page.locator(".banner")).to_contain_text("均非来自患者")
    expect(page.locator(".case:visible h2").nth(-1)).to_have_text("Kimi-Audio（演示文本）")
    page.get_by_role("link", name="我的样本").click()
    page.get_by_role("row", name="图描述").first.get_by_role("link").click()
    page.wait_for_function("() => document.querySelector('.picture img').naturalWidth > 0")
    assert page.evaluate("document.documentElement.scrollHeight") == 768
    save_screenshot(page, "review")
    page.locator(".picture:visible").click()
    assert page.locator("#zoom img").bounding_box()["width"] > 1200
    page.keyboard.press("Escape")
    page.get_by_role("button", name="English").click()
    page.get_by_text("Rubric and shortcuts").first.click()
    expect(page.locator(".rubric:visible li")).to_have_count(10)


def test_the_results_are_marked_as_demo_ratings(demo, open_page):
    page = open_page(demo, "admin")
    page.get_by_role("link", name="结果").click()
    expect(page.get_by_text("虚构的演示评分")).to_be_visible()
    expect(page.locator("#scores tr")).to_have_count(5)
    page.goto("/api/docs/")
    expect(page.get_by_text("/api/studies/{id}/ratings/")).to_be_visible()
    assert not (demo.directory / "data/db.sqlite3").exists()
