import csv
import json
import os
import shutil
import sys
import unicodedata
import zipfile

import openpyxl
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.utils import translation

from modeling.audio.waveform import SAMPLE_RATE, decode
from reviewapp.corpora.importing.services import writing
from reviewapp.models import Corpus, Explanation, Participant, Recording, SpeechTask, Visit
from tests.files import build_corpus_rows, read_csv, write_manifest, write_wav
from tests.legacy_zip import build_legacy_zip
from tests.server import Server
from tests.shared import DATA, needs_shared_data

CANONICAL_ROWS = [
    [
        "participant_id",
        "audio",
        "task",
        "label",
        "moca",
        "sex",
        "split",
        "transcript",
        "explanation:甲",
        "prediction:甲",
    ],
    ["007", "a/一.wav", "AFT", "MCI", "22", "F", "test", "狗，猫；嗯, 还有", '他说"那个"。\n停顿多', "AD"],
    ["008", "a/two.wav", "PR", "HC", "28.5", "M", "train", "我姓王", "流畅", "HC"],
]
HANDWRITTEN_ROWS = [
    ["某医院 2026 年录音清单"],
    [],
    [
        " 受试者编号",
        "录音文件",
        "任务",
        "标签",
        "MoCA",
        "性别",
        "划分",
        "转写文本",
        "解释：甲",
        "预测： 甲",
        "备注",
    ],
    [
        "007 ",
        "A\\一.WAV",
        "动物流畅性测试",
        "轻度认知障碍（MCI）",
        "２２分",
        "女",
        "测试集",
        *CANONICAL_ROWS[1][7:9],
        "痴呆",
        "x",
    ],
    ["", "", ""],
    ["008", "./a/two.wav", "pr", "Control", "28,5", "male", "Train", *CANONICAL_ROWS[2][7:9], "正常"],
]


def write_table(path, rows, encoding="utf-8", delimiter=","):
    if path.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append([22 if cell == "22" else cell for cell in row])
        workbook.save(path)
    elif path.suffix == ".jsonl":
        path.write_text("\n".join(json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:]))
    else:
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


@pytest.fixture
def export_corpus(capfdbinary):
    def export(name):
        capfdbinary.readouterr()
        call_command("export_corpus", name)
        return capfdbinary.readouterr().out

    return export


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rows", "options"),
    [
        ("m.csv", CANONICAL_ROWS, {}),
        ("m.csv", CANONICAL_ROWS, {"encoding": "utf-8-sig", "delimiter": ";"}),
        ("m.txt", CANONICAL_ROWS, {"encoding": "utf-16", "delimiter": "\t"}),
        ("m.jsonl", CANONICAL_ROWS, {}),
        ("m.xlsx", CANONICAL_ROWS, {}),
        ("M.CSV", HANDWRITTEN_ROWS, {"encoding": "gbk"}),
        ("m.xlsx", HANDWRITTEN_ROWS, {}),
    ],
)
def test_manifest_formats_agree(tmp_path, run_command, export_corpus, name, rows, options):
    write_wav(tmp_path / "a/一.wav"), write_wav(tmp_path / "a/two.wav")
    result = run_command("import_corpus", write_table(tmp_path / name, rows, **options), "--name", "c")
    assert (result["problems"], result["participants"], result["recordings"]) == ([], 2, 2)
    for stored, expected in zip(read_csv(export_corpus("c")), CANONICAL_ROWS[1:], strict=True):
        assert [stored[column] for column in CANONICAL_ROWS[0] if column != "audio"] == expected[
            :1
        ] + expected[2:]


def test_merged_cell_fills_its_rows(tmp_path, run_command):
    write_wav(tmp_path / "a.wav"), write_wav(tmp_path / "b.wav")
    workbook = openpyxl.Workbook()
    for row in [["audio", "participant_id", "task"], ["a.wav", "1", "PR"], ["b.wav"]]:
        workbook.active.append(row)
    workbook.active.merge_cells("B2:B3"), workbook.active.merge_cells("C2:C3")
    workbook.save(tmp_path / "m.xlsx")
    run_command("import_corpus", tmp_path / "m.xlsx", "--name", "c")
    assert Recording.objects.filter(visit__participant__code="1", task__code="PR").count() == 2


def test_problems_are_listed_by_row(tmp_path, run_command, settings):
    directory = tmp_path / "corpus"
    write_wav(tmp_path / "outside.wav")
    rows = [
        {"participant_id": "1", "audio": "a.wav", "split": "train", "label": "HC"},
        {"participant_id": "1", "audio": "b.wav", "split": "test"},
        {"participant_id": "2", "audio": "../outside.wav"},
        {"participant_id": "3", "audio": "broken.wav"},
        {"participant_id": "4", "audio": "absent.wav"},
        {"participant_id": "5", "audio": "c.wav", "label": "2"},
        {"participant_id": "6", "audio": "d.wav", "moca": "31"},
        {"participant_id": "1", "audio": "e.wav", "label": "AD"},
        {"participant_id": "", "audio": "f.wav"},
        {"participant_id": "7", "audio": "a.wav"},
        {"participant_id": "8", "audio": "link.wav"},
        {"participant_id": "9", "audio": "C:\\data\\g.wav"},
    ]
    for name in "abcdef":
        write_wav(directory / f"{name}.wav")
    (directory / "broken.wav").write_text("not audio")
    (directory / "link.wav").symlink_to(tmp_path / "outside.wav")
    result = run_command("import_corpus", write_manifest(directory, rows, audio=False), "--name", "c")

    expected_messages = {
        3: "Participant 1 is in two splits",
        4: "../outside.wav leads outside",
        5: "broken.wav: The file cannot be read",
        6: "absent.wav: The file was not found",
        7: "is a number",
        8: "from 0 to 30",
        9: "two values for one visit",
        10: "needs a value for participant_id",
        11: "already on row 2",
        12: "link.wav leads outside",
        13: "leads outside",
    }
    assert [problem["row"] for problem in result["problems"]] == list(expected_messages)
    assert all(expected_messages[problem["row"]] in problem["message"] for problem in result["problems"])
    assert "Nothing was imported" in result["error_message"]
    assert not Corpus.objects.exists()
    assert not [*settings.MEDIA_ROOT.rglob("*.*"), *settings.UPLOADS_DIR.iterdir()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "No row of column names"),
        ("participant_id,audio\n", "no rows of data"),
        ('participant_id,audio,transcript\n1,a.wav,"open\n2,b.wav,x\n', "Row 2 has a quotation mark"),
        ("participant_id,audio,transcript\n1,a.wav,one, two\n", "under no heading"),
        ("participant_id,audio,label,标签\n1,a.wav,HC,AD\n", "label appears twice"),
        ("participant_id,audio,explanation\n1,a.wav,text\n", "Name the source"),
        ("participant_id,audio,prediction:x\n1,a.wav,HC\n", "no explanation"),
        ("participant_id,audio\nP1,a.wav\np1,b.wav\n", "belongs with “P1”"),
        ("participant_id,audio\nP1,a.wav\nＰ１,b.wav\n", "belongs with “P1”"),
        (f"participant_id,audio,transcript\n1,a.wav,{'长' * 20_001}\n", "longer than 20000"),
    ],
    ids=lambda value: value[:20],
)
def test_ambiguous_manifest_is_rejected(tmp_path, run_command, text, expected_message):
    write_wav(tmp_path / "a.wav"), write_wav(tmp_path / "b.wav")
    (tmp_path / "m.csv").write_text(text, "utf-8")
    [problem] = run_command("import_corpus", tmp_path / "m.csv", "--name", "c")["problems"]
    assert expected_message in problem["message"]


# Many files are decoded in subprocesses.
@pytest.mark.parametrize("people", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_bad_audio_error_is_translated(tmp_path, run_command, people):
    manifest = write_manifest(tmp_path, rows := build_corpus_rows(people))
    (tmp_path / rows[1]["audio"]).write_text("no sound")
    with translation.override("zh-hans"):
        [problem] = run_command("import_corpus", manifest, "--name", "c")["problems"]
    assert rows[1]["audio"] in problem["message"] and "无法" in problem["message"]
    write_wav(tmp_path / rows[1]["audio"], seconds=2)
    assert run_command("import_corpus", manifest, "--name", "c")["problems"] == []
    assert [len(decode(recording.playback)) for recording in Recording.objects.filter(seconds=2)] == [
        2 * SAMPLE_RATE
    ]
    assert Recording.objects.count() == len(rows)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("setpriv"), reason="needs Linux")
def test_unreadable_working_directory(tmp_path):
    """Simulate `sudo -u cogreview` in /root. Root must drop the capabilities that bypass permissions."""
    drop_capabilities = (
        ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    )
    enter_directory = ["sh", "-c", 'cd "$(mktemp -d -p "$0")" && chmod 0 . && exec "$@"', tmp_path]
    site = Server(
        tmp_path, program=[*enter_directory, *drop_capabilities, sys.executable, "-P", "-m", "reviewapp"]
    )
    manifest = write_manifest(tmp_path / "corpus", build_corpus_rows(people=16))
    site.run_command("migrate")
    assert (
        json.loads(site.run_command("import_corpus", manifest, "--name", "c", "--json"))["new_recordings"]
        == 32
    )


def test_dry_run_writes_nothing(tmp_path, run_command):
    result = run_command(
        "import_corpus", write_manifest(tmp_path, build_corpus_rows()), "--name", "c", "--dry-run"
    )
    assert (result["participants"], result["recordings"], result["problems"]) == (6, 12, [])
    assert not Corpus.objects.exists()


def test_failed_save_rolls_back(tmp_path, run_command, settings, monkeypatch):
    def fail_at_commit(*_arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr(writing, "record_event", fail_at_commit)
    assert (
        "No space left"
        in run_command("import_corpus", write_manifest(tmp_path, build_corpus_rows()), "--name", "c")[
            "error_message"
        ]
    )
    assert not Participant.objects.exists()
    assert not list(settings.MEDIA_ROOT.rglob("*.flac"))


def test_reimport_adds_nothing(corpus, import_rows):
    import_rows(build_corpus_rows())
    assert (Participant.objects.count(), Recording.objects.count(), Explanation.objects.count()) == (
        6,
        12,
        24,
    )


def test_export_round_trip(import_rows, export_corpus, run_command, tmp_path):
    rows = build_corpus_rows(people=2)
    rows[0] |= {"transcript": "=1+1", "explanation:model": "- 列表"}
    import_rows(rows)
    (tmp_path / "clinic/again.csv").write_bytes(first := export_corpus("clinic"))
    assert read_csv(first)[0]["transcript"] == "'=1+1"
    assert (
        run_command("import_corpus", tmp_path / "clinic/again.csv", "--name", "copy")["new_recordings"] == 4
    )
    assert export_corpus("copy") == first
    assert Recording.objects.filter(transcript__text="=1+1").count() == 2


def test_explanations_are_append_only(corpus, run_command, tmp_path):
    def import_text(text):
        rows = [{"recording_id": "HC/secretfile-0-AFT", "explanation:late": text}]
        return run_command("import_corpus", write_manifest(tmp_path / "later", rows), "--name", "clinic")

    assert import_text("first")["new_explanations"] == 1
    assert "new source name" in import_text("second")["problems"][0]["message"]
    assert Explanation.objects.get(source__name="late").text == "first"


def test_changed_audio_is_rejected(corpus, run_command, tmp_path):
    write_wav(tmp_path / "clinic/HC/secretfile-0-AFT.wav", seconds=1)
    [problem] = run_command("import_corpus", tmp_path / "clinic", "--name", "clinic")["problems"]
    assert "different audio" in problem["message"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("moca", "hkbc", "label"),
    [
        (26, "", "HC"),
        (25, "", "MCI"),
        (18, "NA", "MCI"),
        (17, "", "AD"),
        ("", 21, "HC"),
        (30, 20, "MCI"),
        (26, 16, "AD"),
        (0, "", "AD"),
    ],
)
def test_label_from_worse_score(import_rows, moca, hkbc, label):
    import_rows(
        [
            {"participant_id": "1", "audio": "a.wav", "moca": moca},
            {"participant_id": "1", "audio": "b.wav", "hkbc": hkbc},
        ]
    )
    assert Visit.objects.get().label == label


def test_two_class_corpus_rejects_mci(tmp_path, run_command):
    manifest = write_manifest(tmp_path, build_corpus_rows(people=2, tasks=["PR"]))
    [problem] = run_command("import_corpus", manifest, "--name", "c", "--classes", "hc,ad")["problems"]
    assert (problem["row"], problem["column"]) == (3, "label")


def test_zip_with_gbk_names(tmp_path, run_command):
    rows = [{"participant_id": "1", "audio": "录音/张一.wav", "task": "read"}]
    write_manifest(tmp_path / "语料", rows, "名单.csv", "gbk")
    files = {
        path.relative_to(tmp_path).as_posix(): path.read_bytes() for path in tmp_path.glob("语料/**/*.*")
    }
    (tmp_path / "c.zip").write_bytes(build_legacy_zip(files, "gbk"))
    result = run_command("import_corpus", tmp_path / "c.zip", "--name", "c")
    assert (result["problems"], result["new_tasks"]) == ([], ["READ"])
    assert SpeechTask.objects.get(code="READ").recordings.get().code == "录音/张一"


def test_zip_traversal_is_rejected(tmp_path, run_command, settings):
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as archive:
        archive.writestr("../../escaped.txt", "x")
    assert (
        "leads outside"
        in run_command("import_corpus", tmp_path / "c.zip", "--name", "c")["problems"][0]["message"]
    )
    assert not list(settings.UPLOADS_DIR.rglob("escaped.txt"))


def test_unicode_paths_match(tmp_path, run_command):
    write_wav(tmp_path / unicodedata.normalize("NFD", "é.wav"))
    manifest = write_manifest(tmp_path, [{"participant_id": "1", "audio": "É.wav"}], audio=False)
    assert run_command("import_corpus", manifest, "--name", "c")["new_recordings"] == 1


def build_uploads(directory):
    paths = sorted(directory.rglob("*.*"))
    return [SimpleUploadedFile(path.name, path.read_bytes()) for path in paths], paths


@pytest.mark.slow
def test_upload_preview_and_confirm(admin, run_queued_jobs, tmp_path, settings):
    write_manifest(tmp_path, build_corpus_rows(people=2))
    admin.post("/corpora/upload/", {"name": "c", "loose": build_uploads(tmp_path)[0]})
    check = run_queued_jobs()
    assert "Nothing has been written yet" in admin.get(check.get_absolute_url()).text
    assert not Corpus.objects.exists()
    for _double_click in range(2):
        admin.post(f"/jobs/{check.pk}/confirm/")
    assert (run_queued_jobs().state, Recording.objects.count()) == ("done", 4)
    assert not list(settings.UPLOADS_DIR.iterdir())


def test_same_names_need_directories(admin, run_queued_jobs, tmp_path):
    write_manifest(tmp_path, [{"participant_id": name, "audio": f"{name}/x.wav"} for name in "ab"])
    admin.post("/corpora/upload/", {"name": "c", "loose": build_uploads(tmp_path)[0][1:]})
    assert "Upload the whole folder" in run_queued_jobs().result["problems"][0]["message"]
    files, paths = build_uploads(tmp_path)
    admin.post(
        "/corpora/upload/",
        {
            "name": "c",
            "folder": files,
            "paths": "\n".join(f"top/{path.relative_to(tmp_path)}" for path in paths),
        },
    )
    assert run_queued_jobs().result["new_recordings"] == 2


@pytest.mark.slow
@needs_shared_data
def test_audio_formats_keep_duration(tmp_path, run_command):
    expected = read_csv((DATA / "formats/expected.csv").read_bytes())
    for row in expected:
        (tmp_path / row["file"]).write_bytes((DATA / "formats" / row["file"]).read_bytes())
    manifest = write_manifest(tmp_path, [{"participant_id": "1", "audio": row["file"]} for row in expected])
    assert run_command("import_corpus", manifest, "--name", "c")["new_recordings"] == 30
    for row in expected:
        recording = Recording.objects.get(imported_path=row["file"])
        seconds = 4.22 if row["codec"] == "amr_nb" else float(row["ffmpeg_decoded_s"])
        assert (
            len(decode(recording.playback)) / SAMPLE_RATE
            == recording.seconds
            == pytest.approx(seconds, abs=0.1)
        )
        assert recording.original.read_bytes() == (tmp_path / row["file"]).read_bytes()
