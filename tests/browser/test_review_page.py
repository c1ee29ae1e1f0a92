"""The review page with long Markdown explanations: layout, revision in place and keyboard safety."""

import itertools
import os
import random

import pytest
from playwright.sync_api import expect

from tests.explanations import LIST_EXPLANATION, TABLE_EXPLANATION
from tests.files import build_corpus_rows, read_csv, write_manifest
from tests.server import Server

pytestmark = pytest.mark.slow
SETUP_SCRIPT = """
from reviewapp.accounts.services.users import create_user
from reviewapp.explanations.services import sources
from reviewapp.models import *
from reviewapp.studies.services import studies

sources.set_saw_label(answers=dict.fromkeys(Source.objects.exclude(name="teacher"), False), actor=None)
create_user(username="admin", role="admin", password="x", actor=None)
arms = [(source, source.name == "teacher") for source in Source.objects.order_by("-name")]
names = ["blinded", "practice", "three", "both1", "both2", "both3"]
for name in [*(f"r{number}" for number in range(16)), *names]:
    rater = create_user(username=name, role="rater", password="x", actor=None)
    is_blinded, has_three_arms = name == "blinded", name in ("blinded", "three")
    pair = [(source, revisable or name.startswith("both")) for source, revisable in arms[:2]]
    study = studies.create_study(
        name=name,
        splits=[(Corpus.objects.get(), "dev" if has_three_arms else "test")],
        raters=[rater],
        arms=arms if has_three_arms else pair,
        blinded=is_blinded,
        quote_links=True,
        actor=None,
    )
    if name != "practice":
        studies.open_study(study=study, actor=None)
"""
RATER_NUMBERS = itertools.count()
LAPTOP, DESKTOP, PHONE, SMALL_WINDOW = (1366, 768), (1920, 1080), (390, 844), (1000, 600)
# Computes visibility from geometry, unlike the page, which hit-tests. Also records it at each key press.
VISIBILITY_SCRIPT = """
window.isInView = (element) => {
  const form = element.closest(".case");
  const { top, bottom } = element.getBoundingClientRect();
  const viewTop = Math.max(0, form.querySelector(".scroller").getBoundingClientRect().top);
  const viewBottom = Math.min(innerHeight, form.querySelector(".actions").getBoundingClientRect().top);
  return top + 1 >= viewTop && bottom - 1 < viewBottom;
};
addEventListener("keydown", () => {
  window.rowsInView = [...document.querySelectorAll(".case:not([hidden]) .score")].map(isInView);
}, true);
"""
READ_ROWS = (
    """rows => rows.map((row) => [row.querySelector(":checked")?.value ?? "", row.matches(".current")])"""
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("review_page")
    texts = {"explanation:teacher": LIST_EXPLANATION, "explanation:model": TABLE_EXPLANATION}
    rows = build_corpus_rows(people=2, tasks=["PR"]) + build_corpus_rows(
        people=1, tasks=["PR"], split="train", first=2
    )
    blinded_rows = build_corpus_rows(people=1, split="dev", first=3)
    rows += [row | {"explanation:baseline": "语速正常。"} for row in blinded_rows]
    with Server(directory, HF_HUB_OFFLINE="1", HF_HOME=str(directory)) as running:
        manifest = write_manifest(directory / "corpus", [row | texts for row in rows])
        running.run_command("import_corpus", manifest, "--name", "c")
        running.run_command("shell", "-c", SETUP_SCRIPT)
        yield running


@pytest.fixture
def rater():
    return f"r{next(RATER_NUMBERS)}"


@pytest.fixture
def open_review_page(server, open_page):
    def open_as(username, size=LAPTOP):
        page = open_page(server, username, "x", viewport={"width": size[0], "height": size[1]})
        find(page, ".score.current").wait_for()
        page.evaluate(f"() => {{ {VISIBILITY_SCRIPT} }}")
        return page

    return open_as


def find(page, selector):
    return page.locator(f".case:not([hidden]) {selector}")


def is_in_view(locator):
    return locator.evaluate_all("elements => elements.length > 0 && elements.every(isInView)")


def save_screenshot(page, name):
    if directory := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{directory}/{name}.png")


def submit_and_export(page, server, rater):
    """Return the exported rows of the displayed case, in the order of its explanations."""
    find(page, ".submit").click()
    expect(page.locator("#count")).to_have_text("1 / 2")
    return sorted(
        read_csv(server.run_command("export_ratings", rater)), key=lambda row: row["source"], reverse=True
    )


def get_scores(rows):
    return "".join(row["relevance"] + row["faithfulness"] for row in rows)


def press_keys(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


@pytest.mark.parametrize(("size", "max_screens"), [(LAPTOP, 2), (DESKTOP, 1)])
def test_two_explanations_fit(open_review_page, rater, size, max_screens):
    page = open_review_page(rater, size)
    save_screenshot(page, f"review-{size[0]}")
    scroller = find(page, ".scroller")
    assert scroller.evaluate("element => element.scrollHeight / element.clientHeight") <= max_screens
    assert page.evaluate("document.documentElement.scrollHeight") == size[1]
    assert is_in_view(find(page, "article > header"))
    find(page, ".original p").last.scroll_into_view_if_needed()
    assert is_in_view(find(page, "article > header"))


def test_scores_fit_on_a_phone(open_review_page, rater):
    page = open_review_page(rater, PHONE)
    save_screenshot(page, "review-390")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE[0]
    right_edges = find(page, ".score span").evaluate_all(
        "all => all.map((e) => e.getBoundingClientRect().right)"
    )
    assert page.locator(".top").bounding_box()["height"] < 80  # two lines
    assert len(right_edges) == 20 and max(right_edges) <= PHONE[0]
    find(page, "td").last.evaluate("element => element.scrollIntoView({block: 'center'})")
    save_screenshot(page, "review-390-scrolled")
    assert is_in_view(find(page, "article > header").last)


def test_revision_is_edited_in_place(open_review_page, server, rater):
    page = open_review_page(rater)
    text, textarea = find(page, ".original").first, find(page, ".revision textarea")
    expect(textarea).to_be_hidden()
    page.keyboard.type("45e")
    expect(textarea).to_be_focused()
    expect(text).to_be_hidden()
    revision = LIST_EXPLANATION.replace("约为4秒", "约为2秒").replace("## 四", "## 五") + "\n- 补充：30s"
    textarea.fill(revision)
    save_screenshot(page, "review-editing")
    page.keyboard.press("Escape")
    expect(text.locator("ins")).to_have_text(["2", "五", "- 补充：30s"])
    expect(textarea).to_be_hidden()
    page.keyboard.type("23")
    save_screenshot(page, "review-revised")
    page.reload()
    expect(text.locator("del")).to_have_text(["4", "四"])

    find(page, ".revise").click()
    expect(textarea).to_have_value(revision)
    find(page, ".score").last.get_by_role("radio").first.click()
    expect(text).to_be_visible()
    rows = submit_and_export(page, server, rater)
    assert (get_scores(rows), rows[0]["original"], rows[0]["revision"]) == (
        "4521",
        LIST_EXPLANATION,
        revision,
    )


def test_offline_revision_stays_displayed(open_review_page, rater):
    page = open_review_page(rater)
    page.context.set_offline(True)
    page.keyboard.type("e无")
    page.keyboard.press("Escape")
    expect(find(page, ".status")).to_have_attribute("data-state", "offline")
    expect(find(page, ".revision textarea")).to_be_visible()
    page.context.set_offline(False)
    expect(find(page, ".original ins")).to_have_text("无")
    page.reload()
    find(page, ".restore").click()
    expect(find(page, ".original ins")).to_have_count(0)
    expect(find(page, ".revision textarea")).to_have_value(LIST_EXPLANATION)


def test_marks_have_source_offsets(open_review_page, server, rater):
    page = open_review_page(rater)
    page.keyboard.type("e新增")
    page.keyboard.press("Escape")
    expect(find(page, ".original ins")).to_be_visible()
    find(page, ".original li li").first.select_text()
    page.keyboard.press("m")
    find(page, "td").nth(1).select_text()
    page.keyboard.type("m5432")
    expect(find(page, ".unmark")).to_have_text(["开头出现“嗯，这是”之后的长时间停顿", "轻度下降"])
    passages = ["开头出现“嗯，**这是**”之后的长时间停顿", "轻度下降"]
    assert [row["unsupported"] for row in submit_and_export(page, server, rater)] == passages


def test_reading_keys_do_not_change_scores(open_review_page, server, rater):
    page = open_review_page(rater)
    find(page, ".score").first.get_by_role("radio").last.click()
    page.keyboard.press("ArrowDown")
    page.wait_for_function("() => document.querySelector('.scroller').scrollTop > 0")
    find(page, "[name=flagged]").check()
    page.keyboard.type("30s")
    expect(find(page, "[name=reason]")).to_have_value("30s")
    save_screenshot(page, "review-flagged")
    find(page, "[name=flagged]").uncheck()
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowRight")
    page.keyboard.type("4")
    page.keyboard.press("Tab")
    page.keyboard.type("12")
    page.keyboard.press("Escape")
    page.keyboard.type("23")
    assert get_scores(submit_and_export(page, server, rater)) == "5423"


def test_flag_excludes_one_explanation(open_review_page, server, rater):
    page = open_review_page(rater)
    find(page, "[name=flagged]").check()
    find(page, "[name=flag_scope][value=explanation-1]").check()
    page.keyboard.type("3处乱码")
    page.keyboard.press("Escape")
    page.keyboard.type("21")
    rows = submit_and_export(page, server, rater)
    assert (get_scores(rows), [row["flag"] for row in rows]) == ("21", ["3处乱码", ""])


def test_flag_shows_the_finality_notice(open_review_page):
    page = open_review_page("blinded")
    for step_number in (1, 2):  # the blind steps of the participant's first case
        expect(find(page, "article h2")).to_contain_text(f"第 {step_number} 条")
        page.keyboard.type("54\n")
        expect(find(page, ".status")).to_have_attribute("data-state", "previous")
    expect(find(page, "h1")).to_contain_text("样本 2")
    expect(find(page, ".finality")).to_be_hidden()
    find(page, "[name=flagged]").check()
    expect(find(page, ".finality")).to_be_in_viewport()
    save_screenshot(page, "review-blinded")
    find(page, "[name=flag_scope][value=explanation-1]").check()
    expect(find(page, ".finality")).to_be_hidden()


def test_enter_does_not_skip_practice_feedback(server, open_page, open_review_page):
    admin = open_page(server, "admin", "x")
    [(study_id,)] = server.run_query("SELECT id FROM reviewapp_study WHERE name = 'practice'")
    admin.goto(f"/studies/{study_id}/")
    admin.get_by_role("link", name="添加练习样本").click()
    admin.get_by_role("link", name="secretfile-2-PR").click()
    admin.wait_for_selector("select")
    for score, feedback in zip(admin.locator("select").all(), admin.locator("textarea").all(), strict=True):
        score.select_option("2")
        feedback.fill("录音里没有这样的停顿。" * 8)
    admin.get_by_role("button", name="保存").click()
    admin.goto(f"/studies/{study_id}/")
    admin.get_by_role("button", name="开放研究").click()
    expect(admin.get_by_role("button", name="结束研究")).to_be_visible()

    page = open_review_page("practice")
    page.keyboard.type("5432\n")
    expect(find(page, ".feedback")).to_have_count(4)
    save_screenshot(page, "review-practice")
    assert is_in_view(find(page, ".feedback"))
    page.set_viewport_size({"width": 950, "height": 500})
    assert not is_in_view(find(page, ".feedback").last)
    page.keyboard.press("Enter")
    assert is_in_view(find(page, ".feedback").last)
    page.keyboard.press("Enter")
    expect(find(page, "h1")).not_to_contain_text("练习")


@pytest.mark.parametrize("key", ["Tab", "e"])
def test_editor_follows_the_last_score(open_review_page, server, key):
    rater = "both1" if key == "Tab" else "both2"
    page = open_review_page(rater)
    press_keys(page, "4 5")
    expect(find(page, ".revise").first.get_by_text("E", exact=True)).to_be_visible()
    expect(find(page, ".revise").last.get_by_text("E", exact=True)).to_be_hidden()
    save_screenshot(page, "review-shortcut")
    page.keyboard.press(key)
    page.keyboard.type("停顿3次")
    press_keys(page, "Escape 2 3 Enter")
    expect(page.locator("#count")).to_have_text("1 / 2")
    rows = read_csv(server.run_command("export_ratings", rater))
    assert get_scores(rows) == "4523"
    assert [("停顿3次" in row["revision"], row["revised"]) for row in rows] == [(True, "1"), (False, "0")]


@pytest.mark.parametrize(("keys", "text"), [("", "tingdun 3 ci, see 12\n"), ("Tab Tab", "3 pauses")])
def test_stray_text_is_not_scored(open_review_page, server, rater, keys, text):
    page = open_review_page(rater)
    press_keys(page, f"4 5 {keys}")
    page.keyboard.type(text)
    expect(find(page, ".suspension-notice")).to_be_in_viewport()
    save_screenshot(page, "review-suspended")
    press_keys(page, "Escape 2 1")
    rows = submit_and_export(page, server, rater)
    assert (get_scores(rows), rows[0]["revised"]) == ("4521", "0")


def test_scope_click_returns_to_the_reason(open_review_page, rater):
    page = open_review_page(rater)
    find(page, "[name=flagged]").check()
    page.keyboard.type("bad")
    find(page, "[role=radiogroup] small").nth(-2).click()
    page.keyboard.press("ArrowDown")
    page.keyboard.type(" text")
    expect(find(page, "[name=reason]")).to_have_value("bad text")
    expect(find(page, "[name=flag_scope]:checked")).to_have_value("explanation-1")
    press_keys(page, "Shift+Tab ArrowDown ArrowDown Space 2")
    expect(find(page, "[name=flag_scope]:checked")).to_have_value("recording")
    expect(find(page, "[name=reason]")).to_have_value("bad text 2")


def test_third_explanation_fills_its_row(open_review_page):
    page = open_review_page("three")
    first, second, third = (article.bounding_box() for article in find(page, "article").all())
    assert (first["y"], first["x"]) == (second["y"], third["x"])
    assert third["x"] + third["width"] == pytest.approx(second["x"] + second["width"], abs=1)


def test_outbox_order_ignores_the_clock(open_review_page, rater):
    script = """async () => {
      const { listEntries, storeEntry } = await import(document.querySelector("[src*=outbox]").src);
      ["c", "a", "b"].forEach((tabId, index) => {
        Date.now = () => 1000 - index;
        storeEntry({ stepId: "step", tabId }, { covers: { [tabId]: 1 } });
      });
      return listEntries().map(({ tabId }) => tabId);
    }"""
    assert open_review_page(rater).evaluate(script) == ["c", "a", "b"]


class RaterModel:
    """The documented effect of each input on the four scores, the cursor and the revisions."""

    def __init__(self, page, editor_count):
        self.page, self.scores, self.cursor = page, [""] * 4, 0
        self.revisions = [LIST_EXPLANATION, TABLE_EXPLANATION][:editor_count]
        self.target_row, self.is_suspended = 0, False

    @property
    def editor_index(self):
        return min(self.target_row // 2, len(self.revisions) - 1)

    def press_key(self, key):
        self.page.keyboard.press(key)
        if key in ("x", "7", "Escape"):
            self.is_suspended = key != "Escape"
        elif self.is_suspended:
            return
        elif key.isdigit() and self.cursor < 4 and self.page.evaluate("rowsInView")[self.cursor]:
            self.scores[self.cursor] = key
            self.target_row, self.cursor = self.cursor, self.cursor + 1
        elif key in ("Backspace", "ArrowLeft"):
            self.target_row = self.cursor = max(0, self.cursor - 1)
        elif key == "ArrowRight":
            self.target_row = self.cursor = min(4, self.cursor + 1)

    def click_score(self, row_index, score):
        find(self.page, ".score").nth(row_index).locator(f"[value='{score}']").click()
        self.scores[row_index], self.cursor = score, row_index + 1
        self.target_row, self.is_suspended = row_index, False

    def append_revision(self, text, key):
        press_keys(self.page, f"{'Tab' if self.is_suspended else key} Control+End")
        self.page.keyboard.type(text)
        self.press_key("Escape")
        self.revisions[self.editor_index] += text

    def type_stray_text(self, text):
        self.page.keyboard.type(f"x{text}")
        self.press_key("Escape")

    def flag_and_unflag(self, reason):
        find(self.page, "[name=flagged]").check()
        find(self.page, "[name=flag_scope][value=recording]").click()
        press_keys(self.page, "ArrowDown Control+a")
        self.page.keyboard.type(f" {reason}")
        self.press_key("Escape")
        self.page.keyboard.type("1")
        assert find(self.page, "[name=reason]").input_value() == f" {reason}"
        find(self.page, "[name=flagged]").uncheck()

    def assert_matches_page(self):
        expected = [[score, index == self.cursor] for index, score in enumerate(self.scores)]
        assert find(self.page, ".score").evaluate_all(READ_ROWS) == expected
        flag_scope = find(self.page, ".shortcut-target").get_attribute("data-flag-scope")
        assert flag_scope == f"explanation-{self.editor_index + 1}"


@pytest.mark.parametrize(("seed", "size"), [(1, LAPTOP), (2, SMALL_WINDOW), (3, PHONE)])
def test_random_keys_match_the_model(open_review_page, server, rater, seed, size):
    rater, editor_count = ("both3", 2) if size == LAPTOP else (rater, 1)
    generator, model = random.Random(seed), RaterModel(open_review_page(rater, size), editor_count)
    keys = [*"12345" * 2, *["Backspace", "Escape"] * 3, "ArrowLeft", "ArrowRight", "Space", *"bmx7"]
    keys += ["ArrowDown", "ArrowUp", "PageDown", "PageUp", "Home", "End"]
    weights = {"key": 30, "wheel": 4, "click": 3, "revise": 3, "flag": 1, "prose": 1}
    for action in generator.choices(list(weights), list(weights.values()), k=150):
        text = "".join(generator.choices("12345 ebm\n", k=4)) + "s"
        if action == "key":
            model.press_key(generator.choice(keys))
        elif action == "wheel":
            model.page.mouse.move(size[0] - 60, size[1] / 2)
            model.page.mouse.wheel(0, generator.choice([-900, -300, 300, 900]))
        elif action == "click":
            model.click_score(generator.randrange(4), generator.choice("12345"))
        elif action == "revise":
            model.append_revision(text, generator.choice(["Tab", "e"]))
        elif action == "prose":
            model.type_stray_text(text)
        else:
            model.flag_and_unflag(text)
        model.assert_matches_page()
    assert all(model.scores)
    rows = submit_and_export(model.page, server, rater)
    revisions = [row["revision"] for row in rows[:editor_count]]
    assert (get_scores(rows), revisions) == ("".join(model.scores), model.revisions)
