"""A visit on a phone, with a real voice fed to the fake microphone."""

import io
import os
import re
from types import SimpleNamespace
from uuid import UUID

import numpy as np
import pytest
import zxingcpp
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from modeling.audio import quality, waveform
from tests.browser.conftest import CHROMIUM
from tests.files import build_corpus_rows, write_manifest
from tests.server import Server
from tests.shared import DATA, needs_shared_data

pytestmark = [needs_shared_data, pytest.mark.slow]

VOICE_PATH = DATA / "mandarin/long/S0150_joined_a.wav"
PHONE = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}
SETUP_SCRIPT = """
from reviewapp.accounts.services.users import create_user
from reviewapp.corpora.services import speech_tasks
from reviewapp.demo.seed import DATA_DIRECTORY
from reviewapp.models import SpeechTask

create_user(username="nurse", role="staff", password="x", actor=None)
for task in SpeechTask.objects.filter(needs_picture=True):
    speech_tasks.save_task(task=task, picture=(DATA_DIRECTORY / f"{task.code}.png").open("rb"), actor=None)
"""
SILENCE_SCRIPT = """() => {
  navigator.mediaDevices.getUserMedia = async () => {
    const context = new AudioContext();
    const source = new ConstantSourceNode(context, { offset: 0 });
    source.start();
    return source.connect(context.createMediaStreamDestination()).stream;
  };
}"""
CAPTURE_SETTINGS_SCRIPT = """
const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (constraints) => {
  const stream = await open(constraints);
  window.granted = stream.getAudioTracks()[0].getSettings();
  return stream;
};
"""


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("Chromium is not on the PATH, and CHROMIUM is not set")
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={VOICE_PATH}",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture(scope="module")
def server(tmp_path_factory, tiny_models):
    directory = tmp_path_factory.mktemp("clinic")
    rows = build_corpus_rows(people=9, split="train") + build_corpus_rows(people=3, first=9)
    models = [f"--model={role}={path}" for role, path in tiny_models.items()]
    with Server(directory) as server:
        server.run_command("shell", "-c", SETUP_SCRIPT)
        server.run_command("import_corpus", write_manifest(directory / "c", rows), "--name", "门诊")
        server.run_command("train", "--corpus", "门诊", "--targets", "teacher", "--epochs", 1, *models)
        yield server


def save_screenshot(page, name):
    if directory := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{directory}/{name}.png", full_page=True)


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def expect_text(page, text):
    expect(page.get_by_text(text).filter(visible=True)).to_be_visible()


def register_participant(staff_page, code):
    """Register the participant `code`, and return their link."""
    staff_page.goto("/visits/new/")
    staff_page.get_by_label("语料库", exact=True).select_option(label="门诊")
    staff_page.get_by_label("受试者编号").fill(code)
    staff_page.get_by_label("年龄").fill("71")
    for label in ("病史", "理解并配合", "知情同意书"):
        staff_page.get_by_label(label).check()
    click_button(staff_page, "登记并生成二维码")
    return staff_page.locator("#link").get_attribute("href")


def check_microphone(phone):
    click_button(phone, "开始检查")
    expect_text(phone, "听到您的声音了")
    click_button(phone, "下一步")


def start_recording(phone, seconds=3):
    click_button(phone, "开始录音")
    expect(phone.locator(".clock:visible")).to_have_text(re.compile(f"0:0[{seconds}-9]"))


def record_take(phone, seconds=3):
    start_recording(phone, seconds)
    click_button(phone, "结束录音")
    expect_text(phone, "这一项录好了")


def compute_similarity(recorded, played):
    """Return the highest correlation between the levels of `recorded` and a window of `played`."""
    window, levels = (
        waveform.compute_levels(samples, quality.FRAME_SAMPLES).clip(-70) for samples in (recorded, played)
    )
    window = window[10:-10]
    return max(np.corrcoef(window, levels[start : start + len(window)])[0, 1] for start in range(100))


def count_pdf_pages(page):
    return len(re.findall(rb"/Type\s*/Page\b", page.pdf(prefer_css_page_size=True)))


def test_qr_code_to_printed_report(server, open_page):
    staff_page, phone = open_page(server, "nurse", "x"), open_page(server, **PHONE)
    register_participant(staff_page, "P001")
    picture = Image.open(io.BytesIO(staff_page.locator(".qr").screenshot()))
    [scanned] = zxingcpp.read_barcodes(picture)
    phone.add_init_script(CAPTURE_SETTINGS_SCRIPT)
    phone.goto(scanned.text)

    check_microphone(phone)
    phone.wait_for_function("() => document.querySelector('#welcome audio').currentTime > 0.2")
    save_screenshot(phone, "phone-welcome")
    click_button(phone, "下一步")
    assert phone.locator("#CTD img").evaluate("image => image.naturalWidth") > 0
    save_screenshot(phone, "phone-task")
    record_take(phone)
    granted = phone.evaluate("granted")
    assert [granted[name] for name in ("noiseSuppression", "autoGainControl", "echoCancellation")] == [
        False
    ] * 3
    expect(staff_page.locator("td > audio")).to_have_count(1)

    phone.context.set_offline(True)
    click_button(phone, "下一步")
    record_take(phone)
    expect_text(phone, "网络已断开")
    # Uploads stay blocked across the reload, so the take can only come from IndexedDB.
    phone.route("**/take", lambda route: route.abort())
    phone.context.set_offline(False)
    phone.reload()
    expect_text(phone, "网络已断开")
    assert staff_page.locator("td > audio").count() == 1
    phone.unroute("**/take")
    expect(staff_page.locator("td > audio")).to_have_count(2)

    check_microphone(phone)
    expect_text(phone, "第 4 步")
    record_take(phone, 2)
    click_button(phone, "重新录音")
    record_take(phone, 6)
    click_button(phone, "下一步")
    record_take(phone)
    click_button(phone, "下一步")
    expect_text(phone, "录音已全部上传")
    assert phone.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    save_screenshot(phone, "phone-done")
    stored = server.run_query(
        "select public_id, seconds from reviewapp_recording where code like 'P001%' "
        "and not superseded order by id"
    )
    assert (len(stored), stored[2][1] > 5) == (4, True)
    recorded = waveform.decode(
        server.directory / f"data/media/recordings/{UUID(str(stored[2][0]))}/playback.flac"
    )
    assert compute_similarity(recorded, waveform.decode(VOICE_PATH)) > 0.8

    expect(staff_page.locator("td > audio")).to_have_count(4)
    save_screenshot(staff_page, "visit")
    click_button(staff_page, "开始筛查")
    expect(staff_page.locator(".share")).to_have_count(12, timeout=180_000)
    save_screenshot(staff_page, "screening")
    staff_page.get_by_role("link", name="打印报告").click()
    for text in ("P001", "不是诊断", "6 段测试录音上准确率为", "没有在这些任务上训练过：CTD, FPD"):
        expect_text(staff_page, text)
    assert count_pdf_pages(staff_page) == 1

    # Worst case for the page limit: every mark and caution, and oversized explanations.
    long_text = "找词困难，停顿较多。" * 300
    server.run_query(
        f"update reviewapp_finding set explanation = '{long_text}', cut = true, contradicts = true, "
        "trained_on = true, clipped = true, short = true, "
        "label = case id % 2 when 0 then 'AD' else 'MCI' end",
    )
    staff_page.reload()
    expect(staff_page.get_by_text("此处有省略")).to_have_count(4)
    assert count_pdf_pages(staff_page) == 1

    # The model stayed loaded.
    staff_page.get_by_role("link", name="返回筛查结果").click()
    click_button(staff_page, "再次筛查")
    expect(staff_page).to_have_url(re.compile("/screenings/2/"))
    expect(staff_page.locator(".share")).to_have_count(12, timeout=180_000)
    logs = server.run_query("select log from reviewapp_job where kind = 'screen' order by id")
    assert ["加载模型" in log for (log,) in logs] == [True, False]
    assert "Traceback" not in server.log


def test_locked_screen_and_closed_link(server, open_page):
    staff_page, phone = open_page(server, "nurse", "x"), open_page(server, **PHONE)
    phone.goto(register_participant(staff_page, "P002"))
    check_microphone(phone)
    click_button(phone, "下一步")
    start_recording(phone)
    phone.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect_text(phone, "录音被打断了")
    phone.reload()
    check_microphone(phone)
    click_button(staff_page, "关闭链接")
    expect_text(staff_page, "链接已失效")
    click_button(phone, "我已说完，保留这段录音")
    expect_text(phone, "要一个新的二维码")

    click_button(staff_page, "生成新链接")
    link = staff_page.locator("#link").get_attribute("href")
    assert staff_page.locator("td > audio").count() == 0
    phone.goto(link)
    expect(staff_page.locator("td > audio")).to_have_count(1)


def test_late_upload_from_other_device(server, open_page):
    staff_page, phone, tablet = (
        open_page(server, "nurse", "x"),
        open_page(server, **PHONE),
        open_page(server, **PHONE),
    )
    link = register_participant(staff_page, "P004")
    tablet.add_init_script("const now = Date.now; Date.now = () => now() - 86400000;")
    phone.route("**/take", lambda route: route.abort())
    for device in (phone, tablet):
        device.goto(link)
        check_microphone(device)
        click_button(device, "下一步")
        record_take(device, 6)
    expect(staff_page.locator("td > audio")).to_have_count(1)
    query = "select sha256 from reviewapp_recording where code like 'P004%' and not superseded"
    tablet_checksums = server.run_query(query)
    with phone.expect_response("**/take"):
        phone.unroute("**/take")
    assert server.run_query(query) == tablet_checksums


def test_insecure_context_message(server, open_page):
    link = register_participant(open_page(server, "nurse", "x"), "P003")
    # The same server, under a host name that is not a secure context.
    insecure_server = SimpleNamespace(url="http://ward.test")
    phone = open_page(insecure_server, **PHONE)
    phone.route(
        "**",
        lambda route: route.fulfill(
            response=route.fetch(url=route.request.url.replace(insecure_server.url, server.url))
        ),
    )
    phone.goto(link.replace(server.url, insecure_server.url))
    expect_text(phone, "当前地址不是 HTTPS")
    expect(phone.get_by_role("button")).to_have_count(0)


def test_reload_during_take(server, open_page):
    staff_page, phone = open_page(server, "nurse", "x"), open_page(server, **PHONE)
    phone.goto(register_participant(staff_page, "P005"))
    check_microphone(phone)
    click_button(phone, "下一步")
    start_recording(phone, 8)
    phone.reload()
    check_microphone(phone)
    expect_text(phone, "录音被打断了")
    expect_text(phone, "P005")
    click_button(phone, "重新录音")
    record_take(phone, 2)
    expect_text(phone, "新的录音太短")
    save_screenshot(phone, "phone-rejection")
    rows = server.run_query(
        "select seconds > 6, superseded from reviewapp_recording where code like 'P005%' order by id"
    )
    assert rows == [(True, False), (False, True)]
    expect_text(staff_page, "已被替换")
    save_screenshot(staff_page, "visit-superseded")
    click_button(staff_page, "恢复这段录音")
    expect(staff_page.get_by_text("最近一次录音未被采用")).to_have_count(0)


def test_offline_rejection_and_shared_tablet(server, open_page):
    staff_page, tablet = open_page(server, "nurse", "x"), open_page(server, **PHONE)
    next_link, link = (register_participant(staff_page, code) for code in ("P007", "P006"))
    tablet.goto(link)
    check_microphone(tablet)
    click_button(tablet, "下一步")
    record_take(tablet, 2)
    expect(staff_page.locator("td > audio")).to_have_count(1)
    tablet.context.set_offline(True)
    tablet.evaluate(SILENCE_SCRIPT)
    click_button(tablet, "重新录音")
    record_take(tablet, 2)
    click_button(tablet, "下一步")
    for _task in range(3):
        click_button(tablet, "跳过这一项")
    tablet.context.set_offline(False)
    expect_text(tablet, "有一段录音未被采用")
    save_screenshot(tablet, "phone-rejected-summary")
    click_button(tablet, "结束访视")
    expect_text(staff_page, "已结束并锁定")
    tablet.goto(next_link)
    expect_text(tablet, "P007")
    tablet.go_back()
    expect_text(tablet, "P006")
    expect(tablet.get_by_role("button")).to_have_count(0)

    # An unfinished visit is locked on this device too.
    click_button(staff_page, "重新开放访视")
    tablet.reload()
    expect_text(tablet, "这是上一次访视的页面")
    tablet.goto(next_link)
    tablet.goto(link)
    check_microphone(tablet)
