import shutil

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from reviewapp.models import Case, Corpus, Job, Participant, Recording, Run, RunRecording, Study, Visit
from tests.files import write_manifest, write_wav
from tests.releases import write_adress, write_adresso, write_ncmmsc, write_text

pytestmark = pytest.mark.slow

MERGED = {
    "train": {"S001", "S002", "S004", "S160", "S162", "adrso002", "adrso003"},
    "test": {"adrsdt1", "adrsdt2", "adrsdt10"},
}


def get_recording_fields(*fields):
    return {code: tuple(rest) for code, *rest in Recording.objects.values_list("code", *fields)}


def get_codes_by_split():
    codes = {}
    for code, (split,) in get_recording_fields("visit__participant__split").items():
        codes.setdefault(split, set()).add(code)
    return codes


def join_messages(result):
    return " ".join(problem["message"] for problem in result["problems"])


def build_upload(path):
    return SimpleUploadedFile(path.name, path.read_bytes())


def train_on_all():
    run = Run.objects.create(settings={}, job=Job.objects.create(kind="train", state="done", arguments={}))
    for recording in Recording.objects.all():
        RunRecording.objects.create(run=run, recording=recording, split=recording.visit.participant.split)


@pytest.fixture(autouse=True)
def english(settings):
    settings.LANGUAGE_CODE = "en"


@pytest.fixture
def run_import(run_command):
    return lambda path, *options: run_command("import_corpus", path, "--name", "pitt", *options)


@pytest.fixture
def adress_root(tmp_path):
    return write_adress(tmp_path / "2020").parent


@pytest.fixture
def adresso_root(tmp_path):
    return write_adresso(tmp_path / "2021")


def test_adress_metadata_and_split(run_import, adress_root):
    (adress_root / "2020Labels.txt").rename(adress_root / "test_results.txt")
    result = run_import(adress_root)
    assert (result["participants"], result["recordings"], result["problems"]) == (7, 7, [])
    assert "Normalised_audio-chunks/cc: 2" in " ".join(result["notes"])
    details = get_recording_fields(
        "visit__label", "visit__mmse", "visit__age", "visit__sex", "visit__participant__split"
    )
    assert details["S001"] == ("HC", 29, 70, "F", "train")
    assert details["S004"] == ("AD", None, 75, "M", "train")
    assert details["S160"] == ("HC", 28, 63, "F", "test")
    assert details["S161"] == ("AD", 19, 55, "M", "test")
    assert get_recording_fields("task__code", "language", "transcript__text")["S160"] == (
        "CTD",
        "en",
        "the boy is uh falling.",
    )
    assert Corpus.objects.get().classes == "HC,AD"


def test_labels_imported_later(run_import, adress_root):
    release = adress_root / "ADReSS-IS2020-data"
    assert "no label: 3" in " ".join(run_import(release)["notes"])
    assert get_recording_fields("visit__label")["S160"] == ("",)  # not the diagnosis in its transcript
    assert run_import(release, "--labels", adress_root / "2020Labels.txt")["new_recordings"] == 0
    assert get_recording_fields("visit__label")["S160"] == ("HC",)


def test_optional_parts_missing(run_import, adress_root):
    train = adress_root / "ADReSS-IS2020-data/train"
    shutil.rmtree(train / "transcription")
    for table in train.glob("*.txt"):
        table.unlink()
    assert run_import(train, "--labels", adress_root / "2020Labels.txt")["problems"] == []
    assert get_codes_by_split() == {"train": {"S001", "S002", "S003", "S004"}}


@pytest.mark.parametrize(
    ("text", "row", "expected"),
    [
        ("ID;Label\nS160;0\nS003;0", 3, "S003 has HC here, but AD elsewhere"),
        ("ID;Label;mmse\nS160;0;31", 2, "from 0 to 30"),
        ("ID;Label\nS160;2", 2, "is a number"),
        ("ID;Label\nS900;1", None, "No row of mine.txt"),
        ("S160;0\nS161;1", None, "needs a column ID"),
    ],
)
def test_invalid_label_table(run_import, adress_root, text, row, expected):
    result = run_import(
        adress_root / "ADReSS-IS2020-data", "--labels", write_text(adress_root / "mine.txt", text)
    )
    assert [problem["row"] for problem in result["problems"]] == [row]
    assert expected in join_messages(result)
    assert not Corpus.objects.exists()


def test_adresso_speaker_grouping(run_import, adresso_root):
    result = run_import(adresso_root)
    assert (result["participants"], result["recordings"], result["pairs"]) == (6, 7, [])
    details = get_recording_fields(
        "visit__participant__code", "visit__label", "visit__mmse", "visit__participant__split"
    )
    assert details["adrso002"] == ("adrso001", "HC", 27, "train")
    assert details["adrsdt1"] == ("adrsdt1", "AD", 11, "test")
    assert details["adrsdt10"] == ("adrsdt10", "HC", 30, "test")


def test_speaker_table_imported_later(run_import, adresso_root):
    assert "Without the speaker table" in " ".join(run_import(adresso_root / "ADReSSo21")["notes"])
    assert Participant.objects.count() == 7
    assert run_import(adresso_root)["problems"] == []
    assert Participant.objects.get(code="adrso001").visits.count() == 2
    assert Participant.objects.count() == 6


def test_test_speaker_excluded_from_train(run_import, adresso_root):
    write_text(adresso_root / "MMSE scores/dx-mmse.csv", "adressfname,id\nadrso003,902-0\nadrsdt10,902-1\n")
    assert [(pair["kept"], pair["dropped"]) for pair in run_import(adresso_root)["pairs"]] == [
        ("adrsdt10", "adrso003")
    ]
    assert "adrso003" not in get_recording_fields()


@pytest.mark.parametrize("order", [("2020", "2021"), ("2021", "2020"), (".",)])
def test_merge_in_any_order(run_import, adress_root, adresso_root, tmp_path, settings, order):
    result = [run_import(tmp_path / name) for name in order][-1]
    assert {frozenset((pair["kept"], pair["dropped"])) for pair in result["pairs"]} == {
        frozenset(pair)
        for pair in (("S001", "adrso001"), ("S160", "adrso004"), ("S003", "adrsdt1"), ("S161", "adrsdt2"))
    }
    assert "not the same person at another visit" in " ".join(result["notes"])
    canonical_codes = {"adrso001": "S001", "adrso004": "S160"}
    assert {
        split: {canonical_codes.get(code, code) for code in codes}
        for split, codes in get_codes_by_split().items()
    } == MERGED
    participants = {
        canonical_codes.get(code, code): pk for code, pk in get_recording_fields("visit__participant").items()
    }
    assert participants["S001"] == participants["adrso002"]
    assert (Participant.objects.count(), Visit.objects.count()) == (9, 10)
    assert len(list((settings.MEDIA_ROOT / "recordings").iterdir())) == 10

    before = get_recording_fields("pk", "visit__participant", "visit__participant__split")
    assert [run_import(root)["problems"] for root in (adress_root, adresso_root)] == [[], []]
    assert get_recording_fields("pk", "visit__participant", "visit__participant__split") == before


def test_merge_dry_run(run_import, adress_root, adresso_root):
    run_import(adress_root)
    before = get_codes_by_split()
    assert len(run_import(adresso_root, "--dry-run")["pairs"]) == 4
    assert get_codes_by_split() == before
    assert all(recording.playback.exists() for recording in Recording.objects.all())


def test_merge_keeps_reviewed_recording(run_import, adress_root, adresso_root):
    run_import(adress_root)
    rated = Recording.objects.get(code="S003")
    Case.objects.create(study=Study.objects.create(name="pilot", seed=1), recording=rated)
    assert run_import(adresso_root)["problems"] == []
    assert get_codes_by_split() == {"train": MERGED["train"], "test": {"S003", "adrsdt2", "adrsdt10"}}
    assert rated.playback.exists()


def test_merge_cannot_change_run_split(run_import, adress_root, adresso_root):
    run_import(adress_root)
    train_on_all()
    before = get_codes_by_split()
    assert "a run has used it" in join_messages(run_import(adresso_root))
    assert get_codes_by_split() == before
    assert all(recording.playback.exists() for recording in Recording.objects.all())


def test_merge_into_trained_corpus(run_import, adress_root, adresso_root):
    run_import(adresso_root)
    train_on_all()
    assert run_import(adress_root)["new_recordings"] == 3
    assert RunRecording.objects.count() == 7
    assert get_codes_by_split()["test"] == MERGED["test"]


def test_ncmmsc_speaker_grouping(run_import, tmp_path):
    result = run_import(write_ncmmsc(tmp_path))
    assert (result["participants"], result["recordings"], result["problems"]) == (4, 7, [])
    visits = Visit.objects.values_list("participant__code", "label", "sex", "participant__split")
    assert sorted(visits) == [
        ("000007", "HC", "M", "train"),
        ("012345", "AD", "F", "train"),
        ("012345", "MCI", "F", "train"),
        ("222222", "HC", "F", "test"),
        ("654321", "MCI", "M", "train"),
    ]


def test_ncmmsc_competition_layout(run_import, tmp_path):
    for name in ("traindata/AD/AD_F_012345_001", "testdata/M_111111_001", "testdata/M_111111_002"):
        write_wav(tmp_path / f"data/{name}.wav")
    table = tmp_path / "labels.csv"
    for text, expected in (
        ("M_111111_001,1", "is a number"),
        ("M_111111_001,HC\nM_111111_002,AD", "one visit"),
    ):
        assert expected in join_messages(
            run_import(tmp_path / "data", "--labels", write_text(table, f"ID,label\n{text}"))
        )
    run_import(tmp_path / "data", "--labels", write_text(table, "ID,label\nM_111111_001.wav,MCI"))
    assert get_recording_fields("visit__label", "visit__participant__split")["M_111111_002"] == (
        "MCI",
        "test",
    )


def test_manifest_takes_precedence(run_import, tmp_path):
    write_wav(tmp_path / "own/S001.wav")
    assert "No manifest was found" in join_messages(run_import(tmp_path / "own"))
    rows = [{"participant_id": "mine", "audio": "AD_F_012345_001.wav", "label": "HC"}]
    run_import(write_manifest(tmp_path / "own", rows, name="list.csv").parent)
    assert get_recording_fields("visit__participant__code", "visit__label") == {
        "AD_F_012345_001": ("mine", "HC")
    }


def test_upload_zips_with_labels(admin, run_queued_jobs, adress_root, tmp_path):
    zips = [
        build_upload(
            tmp_path / shutil.make_archive(tmp_path / part, "zip", adress_root, f"ADReSS-IS2020-data/{part}")
        )
        for part in ("train", "test")
    ]
    admin.post(
        "/corpora/upload/",
        {"name": "pitt", "loose": zips, "labels": build_upload(adress_root / "2020Labels.txt")},
    )
    check = run_queued_jobs()
    assert "Read as: ADReSS." in admin.get(check.get_absolute_url()).text
    admin.post(f"/jobs/{check.pk}/confirm/")
    assert run_queued_jobs().result["recordings"] == 7
    assert get_recording_fields("visit__label", "visit__participant__split")["S161"] == ("AD", "test")


def test_upload_directory_and_merge(admin, run_queued_jobs, run_import, adress_root, adresso_root):
    run_import(adress_root)
    files = [path for path in adresso_root.rglob("*") if path.is_file()]
    paths = "\n".join(str(path.relative_to(adresso_root.parent)) for path in files)
    admin.post("/corpora/upload/", {"name": "pitt", "folder": [*map(build_upload, files)], "paths": paths})
    check = run_queued_jobs()
    assert admin.get(check.get_absolute_url()).text.count("Removed from the corpus") == 2
    admin.post(f"/jobs/{check.pk}/confirm/")
    job = run_queued_jobs()
    assert get_codes_by_split() == MERGED
    page = admin.get(Corpus.objects.get().get_absolute_url()).text
    assert "test figures may be too high" in page
    assert page.count("See the pairs") == 1 and job.get_absolute_url() in page


def test_unextracted_zip_is_reported(run_import, adress_root):
    part = adress_root / "ADReSS-IS2020-data/test"
    shutil.make_archive(part, "zip", part)
    assert run_import(adress_root)["recordings"] == 7
    shutil.rmtree(part)
    assert "test.zip holds recordings that are not unpacked" in join_messages(run_import(adress_root))
