"""Import of a table with its own headings and values, by command and through the mapping page."""

import json

import openpyxl
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from reviewapp.models import Corpus, Job, Recording, Visit
from tests.files import build_corpus_rows, write_manifest, write_wav

REGISTER = """\
编号,姓名,备注,出院诊断,MoCA总分,受教育年限,动物录音,看图录音
01,张三,13812345678,aMCI,24,9,01a.wav,01b.wav
02,李四,,正常,23,3,02a.wav,无
03,王五,,SCD,27,12,03a.wav,03b.wav
04,赵六,,AD,10,6,,
"""
COLUMNS = ["编号=participant_id", "出院诊断=diagnosis", "动物录音=audio:AFT", "看图录音=CTD"]
OPTIONS = [f"--column={pair}" for pair in COLUMNS] + ["--value=aMCI=MCI", "--value=SCD=excluded"]
EXPECTED = [("01", "AFT", "MCI", "01a"), ("01", "CTD", "MCI", "01b"), ("02", "AFT", "HC", "02a")]


@pytest.fixture
def write_table(tmp_path):
    def write(text):
        for cell in text.replace("\n", ",").split(","):
            if cell.endswith(".wav"):
                write_wav(tmp_path / cell)
        (tmp_path / "登记表.csv").write_text(text, "gbk")
        return tmp_path / "登记表.csv"

    return write


@pytest.fixture
def import_table(run_command, write_table):
    return lambda text, *options: run_command("import_corpus", write_table(text), "--name", "c", *options)


@pytest.fixture
def upload(admin, run_queued_jobs, tmp_path):
    """Upload the files in `tmp_path`, and return the page that follows the check."""

    def post():
        files = [SimpleUploadedFile(path.name, path.read_bytes()) for path in tmp_path.rglob("*.*")]
        response = admin.post("/corpora/upload/", {"name": "c", "loose": files})
        assert admin.get(response.url).status_code == 200
        run_queued_jobs()
        return admin.get(response.url, follow=True)

    return post


def list_recordings():
    return list(
        Recording.objects.order_by("code").values_list(
            "visit__participant__code", "task__code", "visit__label", "code"
        )
    )


def get_selected(page):
    form = page.context["form"]
    return {row.field.label: row.field.value() for row in form.column_rows + form.value_rows}


def build_form_data(page, choices):
    form = page.context["form"]
    return {
        row.field.name: choices.get(row.field.label, row.field.value())
        for row in form.column_rows + form.value_rows
    }


@pytest.mark.slow
def test_wide_table(import_table):
    result = import_table(REGISTER, *OPTIONS, "--keep-column", "受教育年限")
    assert (result["problems"], list_recordings()) == ([], EXPECTED)
    assert sorted(Corpus.objects.get().variables.get(name="受教育年限").load_values().values()) == [3, 9]
    assert result["unused_files"] == ["03a.wav", "03b.wav"]
    assert "Rows excluded by the mapping (1): 4." in result["notes"]
    assert "Rows with no audio file, which are not imported (1): 5." in result["notes"]


def test_mapping_is_remembered_and_extended(import_table):
    import_table(REGISTER, *OPTIONS)
    result = import_table(REGISTER + "05,孙七,,VaD,9,6,05a.wav,\n", "--value", "vad=AD")
    assert (result["problems"], list_recordings()) == ([], [*EXPECTED, ("05", "AFT", "AD", "05a")])


def test_missing_number_in_kept_column(import_table):
    text = "participant_id,audio,years,smokes\nP,a.wav,9,有\nQ,b.wav,未测,无\n"
    import_table(text, "--keep-column=years", "--keep-column=smokes")
    stored = {row.name: set(row.load_values().values()) for row in Corpus.objects.get().variables.all()}
    assert stored == {"years": {9}, "smokes": {"有", "无"}}


@pytest.mark.parametrize("marker", ["未查", "未做", "不详"])
def test_missing_score_marker(import_table, marker):
    assert import_table(f"participant_id,audio,moca\nP,a.wav,{marker}\n")["problems"] == []
    assert Visit.objects.get().moca is None


def test_full_width_number_in_variable(import_table):
    import_table("participant_id,audio,years\nP,a.wav,１２\nQ,b.wav,9．5\n", "--keep-column=years")
    assert set(Corpus.objects.get().variables.get().load_values().values()) == {12, 9.5}


def test_mixed_variable_is_reported(import_table):
    text = "participant_id,audio,years,site\nP,a.wav,9,东院\nQ,b.wav,12,西院\nR,c.wav,文盲,东院\n"
    notes = import_table(text, "--keep-column=years", "--keep-column=site")["notes"]
    assert [note for note in notes if "stored as text" in note] == [
        "The variable years is stored as text, not as numbers or dates, because of the value “文盲”."
    ]


def test_update_reports_blank_cells(import_table):
    header = "participant_id,audio,诊断,moca,variable:site\n"
    import_table(header + "P,a.wav,AD,9,east\nP,b.wav,AD,9,east\nQ,c.wav,HC,,west\n")
    result = import_table(header + "P,a.wav,AD,,east\nP,b.wav,AD,9,east\nQ,c.wav,,,\n", "--update")
    assert [note for note in result["notes"] if note.startswith("Blank")] == [
        f"Blank cells in “{heading}” do not erase the stored values. Rows: 4."
        for heading in ("诊断", "variable:site")
    ]


def test_derived_label_change_heading(import_table):
    import_table("participant_id,audio,诊断\nP,a.wav,MCI\n")
    changes = import_table("participant_id,audio,诊断\nP,a.wav,AD\n", "--update")["changes"]
    assert [change["heading"] for change in changes] == ["诊断", "Label"]


@pytest.mark.slow
def test_samples_show_padded_codes(upload, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["编号", "录音文件"])
    workbook.active.append([7, "a.wav"])
    workbook.active["A2"].number_format = "000"
    workbook.save(tmp_path / "register.xlsx")
    write_wav(tmp_path / "a.wav")
    assert upload().context["form"].column_rows[0].samples == ["007"]


def test_mapping_survives_second_upload(admin, upload, write_table):
    write_table(REGISTER)
    page = upload()
    choices = {"动物录音": "audio:AFT", "看图录音": "audio:CTD", "aMCI": "MCI", "SCD": "excluded"}
    assert admin.post(page.request["PATH_INFO"], build_form_data(page, choices)).status_code == 302
    assert get_selected(upload()).items() >= choices.items()


def test_value_decides_its_column(import_table):
    text = "participant_id,audio,label,task,sex\nP,a.wav,1,1,1\nQ,b.wav,待查,CDT,2\n"
    pairs = ["1=MCI", "1=AFT", "1=M", "2=F", "CDT=CTD", "待查=blank"]
    assert import_table(text, *(f"--value={pair}" for pair in pairs))["problems"] == []
    assert list_recordings() == [("P", "AFT", "MCI", "a"), ("Q", "CTD", "", "b")]
    assert list(Visit.objects.order_by("participant__code").values_list("sex", flat=True)) == ["M", "F"]


def test_mapped_value_keeps_its_qualifier(import_table):
    result = import_table("participant_id,audio,诊断\nP,a.wav,aMCI?\nQ,b.wav,?\n", "--value=aMCI=MCI")
    assert [(problem["row"], problem["heading"]) for problem in result["problems"]] == [
        (2, "诊断"),
        (3, "诊断"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("heading", "options", "expected"),
    [
        ("临床诊断", [], ["HC", "MCI", ""]),
        ("临床诊断", ["--label-source=diagnosis_or_scores"], ["HC", "MCI", "AD"]),
        ("临床诊断", ["--label-source=scores"], ["MCI", "AD", "AD"]),
        ("结论", ["--column=结论=ignored"], ["", "", ""]),
        ("结论", ["--column=结论=label"], ["HC", "MCI", ""]),
    ],
)
def test_scores_beside_a_diagnosis(import_table, heading, options, expected):
    text = f"受试者编号,录音文件,{heading},MoCA\nA,a.wav,认知正常,23\nB,b.wav,轻度认知障碍,16\nC,c.wav,,5\n"
    assert import_table(text, *options)["problems"] == []
    assert [label for _participant, _task, label, _code in list_recordings()] == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("participant_id,audio,结论,moca\nP,a.wav,MCI,5\n", [], "“结论” looks like a diagnosis"),
        ("participant_id,audio\nP,a.wav\n", ["--keep-column=site"], "no column “site”"),
        ("participant_id,audio,moca,moca\nP,a.wav,1,2\n", [], "moca appears twice"),
        ("participant_id,audio:AFT,other\nP,a.wav,b.wav\n", [], "“other” lists audio files"),
        ("participant_id,audio:AFT,transcript\nP,a.wav,x\n", [], "which task “transcript”"),
        ("participant_id,audio:AFT,audio:PR\nP,a.wav,a.wav\n", [], "“audio:AFT” in this row"),
        ("participant_id,audio:AFT,transcript:AFT\nP,,x\n", [], "neither an audio file"),
        ("participant_id,audio:AFT,audio:PR,age\nP,a.wav,b.wav,old\n", [], "“old” is not a number"),
        ("participant_id,audio,label\nP,a.wav,SCD\n", ["--value=SCD=excluded"], "No row remains"),
    ],
)
def test_ambiguous_table(import_table, text, options, expected):
    [problem] = import_table(text, *options)["problems"]
    assert expected in problem["message"]
    assert not Corpus.objects.exists()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--column=age"], "SOURCE=TARGET"),
        (["--column=x=agee"], "“agee” is not one of"),
        (["--value=x=HC", "--value=X=AD"], "both HC and AD"),
    ],
)
def test_invalid_option(import_table, options, expected):
    assert expected in import_table(REGISTER, *options)["error_message"]


def test_dry_run_lists_changes(import_table, write_table, capsys):
    import_table(REGISTER, *OPTIONS)
    corrected = write_table(REGISTER.replace("正常,23", "正常,28"))
    call_command("import_corpus", corrected, "--name=c", "--update", "--dry-run", verbosity=0)
    output = capsys.readouterr().out
    for line in (
        "3 | 02 | MoCA总分 | 23 | 28",
        "The column “出院诊断” | 2",
        "2 | 01 | CTD | 01b.wav | MCI | 24",
    ):
        assert line in output
    assert Visit.objects.get(participant__code="02").moca == 23


def test_standard_table_skips_mapping(upload, tmp_path):
    write_manifest(tmp_path, build_corpus_rows(people=2))
    assert "Import now" in upload().text


def test_proposals(upload, write_table):
    write_table(REGISTER)
    page = upload()
    assert get_selected(page) == {
        "编号": "participant_id",
        "姓名": "ignored",
        "备注": "ignored",
        "出院诊断": "diagnosis",
        "MoCA总分": "moca",
        "受教育年限": "variable:受教育年限",
        "动物录音": "audio:AFT",
        "看图录音": "",
        "aMCI": "",
        "正常": "HC",
        "SCD": "",
        "AD": "AD",
    }
    assert "01a.wav" in page.text and "张三" not in page.text and "13812345678" not in page.text


def test_unknown_task_is_not_guessed(upload, write_table):
    write_table("participant_id,audio,task\nP,a.wav,CDT\nP,b.wav,aft\n")
    selected = get_selected(upload())
    assert (selected["CDT"], selected["aft"]) == ("", "AFT")


def test_mapping_page(admin, run_queued_jobs, upload, write_table):
    write_table(REGISTER)
    page = upload()
    url = page.request["PATH_INFO"]
    assert "Choose a target for each" in admin.post(url, build_form_data(page, {})).text
    choices = {"看图录音": "audio:AFT", "aMCI": "MCI", "SCD": "excluded"}
    assert "appears twice" in admin.post(url, build_form_data(page, choices)).text
    admin.post(url, build_form_data(page, choices | {"看图录音": "audio:CTD"}))
    check = run_queued_jobs()
    assert get_selected(admin.get(f"/jobs/{check.pk}/mapping/"))["SCD"] == "excluded"
    admin.post(f"/jobs/{check.pk}/confirm/")
    assert (run_queued_jobs().state, list_recordings()) == ("done", EXPECTED)
    stored = json.dumps(list(Job.objects.values()), default=str, ensure_ascii=False)
    assert "张三" not in stored and "13812345678" not in stored
    assert "no longer on the server" in admin.get(url, follow=True).text
