import re
import subprocess

from playwright.sync_api import expect

from benchmarks.stand_in import write_corpus
from tests.files import read_csv
from tests.routes import BROWSER
from tests.server import Server
from tests.services import wait_until
from tests.shared import DATA, needs_shared_data

PRESETS = {
    "方法比较": ["个人回忆"],
    "三种训练目标的消融": ["个人回忆"],
    "单独训练与联合训练": ["个人回忆", "动物流畅性测试"],
    "跨任务投票": ["个人回忆", "动物流畅性测试"],
}


@needs_shared_data
def test_every_preset_reaches_a_report(tmp_path, open_page, tiny_models):
    with Server(tmp_path, OMP_NUM_THREADS="1") as server:
        server.add_accounts()
        server.run_command(
            "import_corpus", write_corpus(DATA / "speechocean762", tmp_path / "c", 3), "--name", "替身"
        )
        command = [*server.program, "worker", "long", "--supervised"]
        with subprocess.Popen(command, env=server.environment, stdin=subprocess.PIPE):
            page, previews = open_page(server, "admin", "x"), []
            for preset, tasks in PRESETS.items():
                page.goto("/experiments/new/")
                page.get_by_label("名称", exact=True).fill(preset)
                page.get_by_label(preset, exact=True).check()
                for task in tasks:
                    page.get_by_label(task).first.check()
                for baseline in ("SSL 模型", "纯文本大模型", "少样本服务"):
                    page.get_by_label(baseline).uncheck()
                page.get_by_label("种子").fill("42")
                for summary in ("预训练模型", "优化器与适配器"):
                    page.get_by_text(summary).click()
                page.get_by_label("学习率", exact=True).fill("0.01")
                for role, directory in tiny_models.items():
                    page.get_by_label(f"compact · {role}").fill(directory)
                page.get_by_role("button", name="检查并统计运行次数").click()
                previews.append(re.findall(r"\d+", page.locator("#preview").inner_text()))
                page.get_by_role("button", name="开始").click()
            assert previews == [["3", "0"], ["2", "3"], ["4", "3"], ["0", "7"]]

            for preset in PRESETS:
                page.goto("/experiments/")
                page.get_by_role("link", name=preset).click()
                page.get_by_role("link", name="查看报告").click(timeout=600_000)
                expect(page.locator("#classification svg")).to_have_count(2)
            # Nobody has asked for it in English, so only a worker can have prepared it.
            english = server.create_client(
                "admin", cookies={"django_language": "en"}, headers={"Accept": BROWSER}
            )
            wait_until(lambda: "Accuracy and AUROC" in english.get(page.url).text)
        with page.expect_download() as download:
            page.locator("#voting").get_by_role("link", name="CSV").click()
        assert [row["访视数"] for row in read_csv(download.value.path().read_bytes())] == ["9"] * 4
        page.locator("#classification svg a").first.click()
        expect(page.locator(".prediction audio")).to_have_count(9)
        expect(page.locator(".prediction .markdown").first).not_to_be_empty()
