import shutil

from playwright.sync_api import expect

from tests.fake_service import FakeService
from tests.files import read_csv, write_manifest
from tests.server import Server
from tests.shared import DATA, needs_shared_data

TIMEOUT_MS = 400_000


@needs_shared_data
def test_pipeline_from_audio_to_review(tmp_path, open_page, tiny_models):
    source_rows, rows = read_csv((DATA / "mandarin/transcripts.csv").read_bytes())[:7], []
    for number, row in enumerate(source_rows):
        shutil.copyfile(DATA / "mandarin" / row["path"], tmp_path / f"{number}.wav")
        label, split = ("HC", "MCI", "AD")[number % 3], "train" if number else "test"
        rows.append({"participant_id": number, "audio": f"{number}.wav", "label": label, "split": split})

    with FakeService() as service, Server(tmp_path, **service.environment()) as server:
        server.add_accounts()
        server.run_command("import_corpus", write_manifest(tmp_path, rows), "--name", "门诊")
        page = open_page(server, "admin", "x")

        def click_link(name):
            page.get_by_role("link", name=name).last.click(timeout=TIMEOUT_MS)

        def click_button(name):
            page.get_by_role("button", name=name, exact=True).click(timeout=TIMEOUT_MS)

        click_link("系统管理")
        click_link("模型服务")
        page.get_by_role("button", name="测试").first.click()
        expect(page.get_by_text("服务可用")).to_be_visible(timeout=TIMEOUT_MS)
        page.goto("/corpora/1/")
        click_link("转写")
        page.get_by_label("Whisper 模型").fill("openai/whisper-tiny")
        click_button("转写")
        click_link("查看语料库")
        expect(page.get_by_text("没有转写文本的录音：0")).to_be_visible()

        click_link("院外服务")
        page.get_by_label("知情同意").check()
        click_button("允许")
        click_link("门诊")
        click_link("教师解释")
        expect(page.locator("#calls")).to_contain_text("14")
        click_button("开始")
        click_link("查看语料库")

        click_link("训练模型")
        page.get_by_label("门诊").check()
        page.get_by_label("训练轮数").fill("2")
        page.get_by_text("预训练模型").click()
        for role, directory in tiny_models.items():
            page.get_by_label(f"compact · {role}").fill(directory)
        click_button("检查数据并开始")
        page.get_by_label("词元上限").fill("20", timeout=TIMEOUT_MS)
        expect(page.locator("#history tr")).to_have_count(3)
        click_button("生成")
        click_link("新建研究")
        page.get_by_label("研究名称").fill("试评")
        for label in ("门诊 · 测试集", "rater"):
            page.get_by_label(label).check()
        click_button("创建研究")
        click_button("开放研究")

        rater = open_page(server, "rater", "x")
        expect(rater.locator("article h2")).to_have_text(["teacher", "run-1"])
        expect(rater.get_by_text("机器转写")).to_be_visible()
        rater.locator("[data-start]").first.click()
        expect(rater.locator(".player")).to_have_class("player playing")
        expect(rater.locator(".case:visible .transcript")).to_contain_text("广州")
