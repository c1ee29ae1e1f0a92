import csv
import shutil

import pytest
from playwright.sync_api import expect

from tests.files import read_csv, write_wav
from tests.server import Server

TIMEOUT_MS = 300_000
HEADINGS = [
    "编号",
    "姓名",
    "联系电话",
    "性别",
    "年龄（周岁）",
    "受教育年限",
    "门诊诊断",
    "MoCA得分",
    "动物命名录音",
    "看图说话录音",
]
LABELS = {"认知正常": "HC", "aMCI": "MCI", "阿尔茨海默病": "AD", "SCD": "HC", "血管性痴呆": None}


def write_register(directory, rows):
    with (directory / "登记表.csv").open("w", encoding="gbk", newline="") as file:
        csv.writer(file).writerows([["记忆门诊语音采集登记表"], HEADINGS, *rows])


@pytest.mark.slow
def test_clinic_register(tmp_path, open_page):
    directory, rows = tmp_path / "门诊", []
    for index in range(200):
        code, diagnosis = f"{index + 1:03}", list(LABELS)[index % 5]
        audio = [f"录音/{code}-动物.wav", f"录音/{code}-看图.wav" if index % 10 < 2 else "未测"]
        rows.append(
            [
                code,
                f"张某{index}",
                f"138{index:08}",
                "男女"[index % 2],
                60 + index % 25,
                index % 17,
                diagnosis,
                20,
                *audio,
            ]
        )
        for name in set(audio) - {"未测"}:
            write_wav(directory / name)
    write_register(directory, rows)

    with Server(tmp_path) as server:
        server.add_accounts()
        page = open_page(server, "admin", "x")

        def click(role, name):
            page.get_by_role(role, name=name).click(timeout=TIMEOUT_MS)

        def select(label, value):
            page.get_by_label(label, exact=True).select_option(value, timeout=TIMEOUT_MS)

        def export_labels():
            exported = read_csv(server.run_command("export_corpus", "门诊"))
            return {
                (row["participant_id"], row["task"]): (row["label"], row["variable:受教育年限"])
                for row in exported
            }

        page.goto("/corpora/upload/")
        page.locator("[name=folder]").set_input_files(directory)
        click("button", "上传并检查")
        expect(page.locator("#fields .errorlist")).to_be_visible()
        page.locator("[name=name]").fill("门诊")
        click("button", "上传并检查")

        select("看图说话录音", "audio:CTD")
        select("门诊诊断", "ignored")
        expect(page.get_by_label("aMCI")).to_have_count(0)
        select("门诊诊断", "diagnosis")
        for value, label in (("aMCI", "MCI"), ("SCD", "excluded"), ("血管性痴呆", "excluded")):
            select(value, label)
        click("button", "检查并预览")
        click("link", "修改对应关系")
        select("SCD", "HC")
        click("button", "检查并预览")
        expect(page.locator("#classes td")).to_have_text(
            ["认知正常 (HC)", "80", "轻度认知障碍 (MCI)", "40", "痴呆水平损害 (AD)", "40"], timeout=TIMEOUT_MS
        )
        expect(page.locator("#unused-files td")).to_have_count(40)
        click("button", "确认导入")
        page.get_by_text("导入完成").wait_for(timeout=TIMEOUT_MS)
        expected = {
            (row[0], task): (LABELS[row[6]], str(row[5]))
            for row in rows
            for task, name in zip(("AFT", "CTD"), row[8:], strict=True)
            if LABELS[row[6]] and name != "未测"
        }
        assert export_labels() == expected

        shutil.rmtree(directory / "录音")
        rows[2][6] = "aMCI"
        write_register(directory, rows)
        page.goto("/corpora/upload/?name=门诊")
        page.locator("[name=loose]").set_input_files(directory / "登记表.csv")
        page.get_by_label("允许数据表修改已保存的值").check()
        click("button", "上传并检查")
        expect(page.locator("#changes")).to_contain_text(
            "003 门诊诊断 AD MCI", timeout=TIMEOUT_MS, use_inner_text=True
        )
        click("button", "确认导入")
        page.get_by_text("导入完成").wait_for(timeout=TIMEOUT_MS)
        assert export_labels() == expected | {("003", "AFT"): ("MCI", "2")}
