import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import choose_password
from tests.files import read_csv, write_manifest
from tests.server import Server
from tests.shared import DATA, needs_shared_data

FIRST = "受试者说“{text}”，存在找词困难，多次停顿。符合轻度认知障碍。"
REVISED = "经复核：无找词困难，\n语速“正常”, 停顿少。"


def write_mandarin_corpus(directory):
    listed = read_csv((DATA / "mandarin/transcripts.csv").read_bytes())
    shutil.copytree(
        DATA / "mandarin", directory, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("*.csv")
    )
    directory.chmod(0o700)
    rows = [
        {
            "受试者编号": f"{number // 2:03}",
            "录音文件": row["path"].replace("/", "\\"),
            "任务": "个人回忆",
            "标签": "轻度认知障碍",
            "划分": "测试集" if number >= len(listed) - 6 else "训练集",
            "转写文本": row["text"],
            "解释:甲模型": FIRST.format(text=row["text"][:12]),
            "预测:甲模型": "MCI",
            "解释:乙模型": "语句完整，表达流畅。",
            "预测:乙模型": "HC",
        }
        for number, row in enumerate(listed)
    ]
    write_manifest(directory, rows, "清单.csv", "gbk")
    return directory


@needs_shared_data
def test_study_from_import_to_export(tmp_path, open_page):
    with Server(tmp_path) as server:
        admin = open_page(server)
        admin.goto(re.search(r"http\S+/setup/\S+", server.log)[0])
        admin.get_by_label("用户名").fill("主任")
        for label in ("新密码", "再次输入新密码"):
            admin.get_by_label(label, exact=True).fill("a long password")
        admin.get_by_role("button", name="保存").click()

        admin.get_by_role("link", name="为每位评审医生添加账号").click()
        passwords = {}
        for name in ("李医生", "王医生"):
            admin.get_by_label("用户名").fill(name)
            admin.get_by_role("button", name="添加", exact=True).click()
            expect(admin.get_by_role("alert")).to_contain_text(name)
            passwords[name] = admin.locator("#password").inner_text()

        admin.get_by_role("link", name="数据", exact=True).click()
        admin.get_by_role("link", name="导入语料库").click()
        admin.get_by_label("语料库名称").fill("门诊")
        admin.get_by_label("或者整个文件夹").set_input_files(write_mandarin_corpus(tmp_path / "录音"))
        admin.get_by_role("button", name="上传并检查").click()
        admin.get_by_role("button", name="确认导入").click(timeout=120_000)
        admin.get_by_role("link", name="查看语料库").click(timeout=120_000)
        expect(admin.locator("a[href^='/recordings/']")).to_have_count(44)

        admin.get_by_role("link", name="新建研究").click()
        admin.get_by_label("研究名称").fill("第一轮")
        for label in ("门诊 · 测试集 (6)", *passwords):
            admin.get_by_label(label).check()
        admin.get_by_role("button", name="创建研究").click()
        admin.get_by_role("button", name="开放研究").click()
        expect(admin.get_by_role("button", name="结束研究")).to_be_visible()

        entered = []
        for name, password in passwords.items():
            page = open_page(server, name, password)
            choose_password(page, password)
            for number, digits in enumerate(("5432", "1234", "4455"), 1):
                case = page.locator(".case:visible")
                expect(case.locator("h1")).to_contain_text(f"样本 {number}")
                page.wait_for_function(
                    "() => document.querySelector('.case:not([hidden]) audio').readyState >= 3"
                )
                text = original = case.locator(".original").first.inner_text()
                if number == 2:
                    page.keyboard.press("e")
                    case.locator(".revision textarea").fill(text := REVISED + name)
                    page.keyboard.press("Escape")
                    expect(case.locator(".original ins").first).to_be_visible()
                page.keyboard.type(digits)
                page.keyboard.press("Enter")
                entered.append((name, "甲模型", *digits[:2], original, text))
                entered.append((name, "乙模型", *digits[2:], "语句完整，表达流畅。", ""))
            expect(page.get_by_text("目前没有待评的样本")).to_be_visible()

        admin.get_by_role("link", name="结果").click()
        expect(admin.locator(".revisions")).to_contain_text("6 条中有 2 条被修订")
        expect(admin.get_by_text("尚未计分")).to_have_count(0, timeout=400_000)
        with admin.expect_download() as download:
            admin.get_by_role("link", name="CSV").click()
        rows = read_csv(download.value.path().read_bytes())
        columns = ("rater", "source", "relevance", "faithfulness", "original", "revision")
        assert sorted(tuple(row[column] for column in columns) for row in rows) == sorted(entered)

        revised = [row for row in rows if row["revised"] == "1"]
        expected = compute_reference_f1(
            [row["original"] for row in revised], [row["revision"] for row in revised]
        )
        assert [float(row["bertscore_f1"]) for row in revised] == pytest.approx(expected, abs=1e-4)
        expect(admin.locator(".revisions tr").nth(2)).to_contain_text(f"{sum(expected) / 2:.3f}")
        assert "Traceback" not in server.log


def compute_reference_f1(candidates, references):
    import bert_score

    from modeling.neural.bertscore import MODEL
    from modeling.pretrained import hub

    return bert_score.score(candidates, references, model_type=str(hub.locate_model(MODEL)), num_layers=9)[
        2
    ].tolist()
