import pytest
from playwright.sync_api import expect

from tests.server import Server

pytestmark = pytest.mark.slow

SEED = """
import sys; sys.path.append(%r)
from tests.full_site import Size, seed_site
seed_site(Size(1.2, seconds=1, seeds=2))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory, pytestconfig):
    with Server(tmp_path_factory.mktemp("site")) as running:
        running.run_command("shell", "-c", SEED % str(pytestconfig.rootpath))
        yield running


@pytest.mark.parametrize(
    ("url", "selector", "figure"),
    [
        ("/studies/1/results/", "#scores", " – "),
        ("/studies/1/agreement/", "#agreement", "%, "),
        ("/experiments/1/report/", "#classification", "AUROC"),
        ("/sources/", "#sources", "%"),
    ],
)
def test_slow_figures_fill_in_by_themselves(server, open_page, url, selector, figure):
    page = open_page(server, "paper-admin", "x")
    assert "notice pending" in page.goto(url).text()
    expect(page.locator(selector)).to_contain_text(figure)
    expect(page.locator("#live")).not_to_contain_text("…")


def test_an_error_is_shown_instead_of_an_endless_wait(server, open_page):
    server.run_query("DELETE FROM reviewapp_generationscore WHERE prediction_id = 1")
    server.run_query("DELETE FROM reviewapp_prediction WHERE id = 1")
    page = open_page(server, "paper-admin", "x")
    page.goto("/experiments/1/report/")
    expect(page.locator("main")).to_contain_text("服务器出错")
    expect(page.locator(".pending")).to_have_count(0)
