"""A blinded study from its form to its export, watching every byte that the raters' browsers receive."""

import re
import socket
from collections import Counter
from contextlib import suppress
from select import select
from socketserver import ThreadingTCPServer
from threading import Thread

import pytest
from playwright.sync_api import expect

from tests.files import build_corpus_rows, read_csv, write_manifest, write_wav
from tests.server import Server

SETUP_SCRIPT = """
from modeling.transcripts import Segment
from reviewapp.accounts.services.users import create_user

for name, role in (("boss", "admin"), ("li", "rater"), ("wang", "rater")):
    create_user(username=name, role=role, password="x", actor=None)
Transcript.objects.update(
    segments=[Segment("嗯", 0, 2).__dict__, Segment("我看見小貓了", 2, 4).__dict__], text="嗯 我看見小貓了"
)
"""
# Each text begins with a tag of its source, participant and task, which identifies it in any response.
TAG = re.compile(r"TAG([TAB])(\d)(AFT|PR)")
SOURCES = {"T": "Oracle-teacher", "A": "Alpaca-model", "B": "Bison-model"}
SCORES = {"T": "55", "A": "43", "B": "21"}
PRACTICE_PARTICIPANT = "3"


def write_corpus(directory):
    rows = build_corpus_rows(people=3) + build_corpus_rows(people=1, tasks=["PR"], split="train", first=3)
    for row in rows:
        for column in [column for column in row if ":" in column]:
            del row[column]
        for letter, name in SOURCES.items():
            row[f"explanation:{name}"] = (
                f"TAG{letter}{row['participant_id'][-1]}{row['task']} 𠮷说“看见小猫”和“大象”。"
            )
        write_wav(directory / row["audio"], seconds=4)
    return write_manifest(directory, rows)


class RecordingProxy(ThreadingTCPServer):
    """A TCP proxy that records each response chunk with the set of steps submitted before it."""

    daemon_threads = True

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.url = server.port, f"http://127.0.0.1:{self.server_address[1]}"
        self.displayed_tag, self.scored, self.received = None, set(), []
        Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, browser, _address):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as server:
            tail = b""  # a word may be split between two chunks
            while data := (sender := select([browser, server], [], [])[0][0]).recv(2**16):
                if sender is server:
                    self.received.append((set(self.scored), tail + data))
                    tail = data[-20:]
                elif b"/submit HTTP" in data:
                    self.scored.add(self.displayed_tag)
                (browser if sender is server else server).sendall(data)


def create_study(admin):
    admin.get_by_role("link", name="数据", exact=True).click()
    admin.get_by_role("link", name="来源", exact=True).click()
    for letter in "AB":
        admin.get_by_role("radiogroup", name=SOURCES[letter]).get_by_label("没见过").check()
    admin.get_by_role("button", name="记录回答").click()
    expect(admin.locator("#sources")).to_contain_text("50.0%")

    admin.goto("/studies/new/")
    admin.get_by_label("研究名称").fill("盲评")
    for label in ("c · 测试集 (6)", "li", "wang", "盲评方案", "将引文链接到转写文本"):
        admin.get_by_label(label).check()
    admin.get_by_label(SOURCES["B"], exact=True).fill("3")
    admin.get_by_label("重叠比例").fill("33")
    admin.get_by_role("button", name="创建研究").click()

    admin.get_by_role("link", name="添加练习样本").click()
    admin.get_by_role("link", name="secretfile-3-PR").click()
    admin.wait_for_selector("select")
    for score, feedback in zip(admin.locator("select").all(), admin.locator("textarea").all(), strict=True):
        score.select_option("2")
        feedback.fill("录音里没有大象")
    admin.get_by_role("button", name="保存").click()

    admin.get_by_role("link", name="预览其页面").first.click()
    expect(admin.locator(".case h1")).to_contain_text("练习样本 1")
    admin.wait_for_selector(".score.current")
    admin.keyboard.type("55\n")
    expect(admin.locator(".feedback").first).to_contain_text("录音里没有大象")
    admin.get_by_role("link", name="返回研究").click()
    admin.get_by_role("button", name="开放研究").click()


def mark_and_play_quotes(page, case):
    expect(case.locator(".unfound")).to_have_text("“大象”")
    case.locator(".unfound").select_text()
    page.keyboard.press("m")
    expect(case.locator(".status")).to_have_attribute("data-state", "saved")
    page.reload()
    expect(case.locator(".original mark")).to_have_text("“大象”")
    case.locator(".quote").click()
    assert page.evaluate("getSelection().toString()") == "看見小貓"
    page.wait_for_function("() => document.querySelector('audio').ended")


def rate_all_steps(page, proxy):
    case = page.locator(".case:visible")
    for number in range(15):  # a practice case and four others, of three steps each
        expect(case.locator(".score.current")).to_be_visible()
        proxy.displayed_tag = letter, person, _task = TAG.search(
            case.locator(".original").inner_text()
        ).groups()
        step = case.get_attribute("data-id")
        if number == 3:
            mark_and_play_quotes(page, case)
        page.keyboard.type(SCORES[letter] + "\n")
        if person == PRACTICE_PARTICIPANT:
            expect(case.locator(".feedback").first).to_contain_text("参考分： 2 录音里没有大象")
            page.keyboard.press("Enter")
        expect(page.locator(f".case[data-id='{step}']")).to_have_count(0)
        if number == 3:
            assert case.locator("audio").evaluate("audio => audio.currentTime") == 4
        if number == 6:
            assert "练习样本" in page.evaluate("fetch('/review/').then((reply) => reply.text())")
    expect(page.get_by_text("目前没有待评的样本")).to_be_visible()


@pytest.mark.slow
def test_withheld_data_is_never_sent(tmp_path, open_page):
    with Server(tmp_path, HF_HUB_OFFLINE="1") as server:
        server.run_command("import_corpus", write_corpus(tmp_path / "corpus"), "--name", "c")
        server.run_command("shell", "-c", SETUP_SCRIPT)
        create_study(admin := open_page(server, "boss", "x"))

        for name in ("li", "wang"):
            with RecordingProxy(server) as proxy:
                rate_all_steps(open_page(proxy, name, "x"), proxy)
                proxy.shutdown()
            received_tags = set()
            for scored, data in proxy.received:
                assert not re.search(b"Oracle|Alpaca|Bison|SECRET|secretfile", data)
                for letter, person, task in TAG.findall(data.decode("latin-1")):
                    received_tags.add((letter, person, task))
                    blind = {tag for tag in proxy.scored if tag[0] != "T" and tag[1] == person}
                    assert letter != "T" or blind <= scored
            assert received_tags == proxy.scored and len(received_tags) == 15

        admin.get_by_role("link", name="一致性与评审医生").click()
        expect(admin.locator("#agreement tr").nth(1)).to_contain_text("100.0%")
        admin.get_by_role("link", name="方法段落").click()
        expect(admin.locator(".methods[lang=en]")).to_contain_text("more than one rater numbered 2 (33.3%)")
        admin.get_by_role("link", name="结果").click()
        with admin.expect_download() as download:
            admin.get_by_role("link", name="CSV").click()
        rows = read_csv(download.value.path().read_bytes())
        score_counts = Counter((row["source"], row["relevance"] + row["faithfulness"]) for row in rows)
        assert score_counts == {(SOURCES[letter], scores): 8 for letter, scores in SCORES.items()}
        marked = [row for row in rows if row["unsupported"]]
        assert [(row["unsupported"], row["played"]) for row in marked] == [("“大象”", "0.5")] * 2
        assert "Traceback" not in server.log
