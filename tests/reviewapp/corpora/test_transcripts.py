import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from reviewapp.models import Assignment, Recording, Transcript
from tests.files import build_corpus_rows, write_manifest

CHAT = (
    "@UTF8\n@Begin\n@Languages:\teng\n@Participants:\tPAR Participant\n"
    "@ID:\teng|Pitt|PAR|70;|female|ProbableAD||Participant|19||\n"
    "*PAR:\t&-uh the [/] the boy . \x15100_400\x15\n@End\n"
)
SRT = "1\n00:00:00,100 --> 00:00:00,400\n嗯，小孩\n"


@pytest.fixture
def untranscribed(import_rows):
    return import_rows([row | {"transcript": ""} for row in build_corpus_rows(people=2, tasks=["PR"])])


@pytest.fixture
def transcribed(untranscribed, service, run_command):
    call_command("allow_sending", "--corpus", "clinic", "--host", service.host)
    assert run_command("transcribe", "--corpus", "clinic", "--remote")["done"] == 2
    return untranscribed


def test_chat_keeps_fillers_not_diagnosis(import_rows, create_pilot_study, sign_in, tmp_path):
    (tmp_path / "clinic").mkdir()
    (tmp_path / "clinic/S001.cha").write_text(CHAT)
    as_file, as_text = build_corpus_rows(people=2, tasks=["PR"])
    create_pilot_study(
        import_rows(
            [as_file | {"transcript": "", "transcript_file": "s001.CHA"}, as_text | {"transcript": CHAT}]
        )
    )
    for case in Assignment.objects.all():
        page = sign_in(case.rater).get(case.get_absolute_url()).text
        assert ('data-start="0.1"' in page, "uh" in page, "ProbableAD" in page) == (True, True, False)


def test_remote_needs_permission(untranscribed, service, run_command):
    assert (
        "no admin has allowed" in run_command("transcribe", "--corpus", "clinic", "--remote")["error_message"]
    )
    assert service.requests == []


def test_machine_origin_is_preserved(transcribed, create_pilot_study, sign_in, admin, run_command, tmp_path):
    create_pilot_study(transcribed)
    case = Assignment.objects.first()
    page = sign_in(case.rater).get(case.get_absolute_url()).text
    assert ("Machine transcript" in page, "这个小孩在拿饼干" in page) == (True, True)
    (tmp_path / "clinic/copy.csv").write_bytes(
        admin.get(f"/corpora/{transcribed.pk}/manifest.csv").getvalue()
    )
    run_command("import_corpus", tmp_path / "clinic/copy.csv", "--name", "copy")
    assert Transcript.objects.filter(origin="machine").count() == 4


def test_correction_keeps_timestamps(transcribed, admin, run_command):
    recording = Recording.objects.first()
    url, before = f"/recordings/{recording.public_id}/transcript/", recording.transcript.segments
    text = admin.get(url).context["form"].initial["text"]
    admin.post(url, {"text": text.replace("\n", "\r\n")})
    assert Transcript.objects.get(recording=recording).origin == "machine"
    admin.post(url, {"text": text.replace("饼干", "糖")})
    assert run_command("transcribe", "--corpus", "clinic", "--remote")["done"] == 0
    after = Transcript.objects.get(recording=recording)
    assert (after.origin, "拿糖" in after.text) == ("corrected", True)
    assert [segment["end"] for segment in after.segments] == pytest.approx(
        [segment["end"] for segment in before], abs=0.01
    )


def test_import_replaces_machine_text(transcribed, admin, run_command, tmp_path):
    first, second = Recording.objects.all()
    admin.post(
        f"/recordings/{first.public_id}/transcript/",
        {"upload": SimpleUploadedFile("a.srt", SRT.encode("gbk"))},
    )
    manifest = write_manifest(tmp_path / "later", [{"recording_id": second.code, "transcript": "嗯，小孩"}])
    assert run_command("import_corpus", manifest, "--name", "clinic")["new_transcripts"] == 1
    assert set(Transcript.objects.values_list("origin", "text")) == {("imported", "嗯，小孩")}


def test_stale_editor_is_detected(admin, corpus):
    recording = Recording.objects.first()
    url = f"/recordings/{recording.public_id}/transcript/"
    version = admin.get(url).context["form"]["edit_version"].value()
    assert admin.post(url, {"text": "第一次校正", "edit_version": version}).status_code == 302
    conflict = admin.post(url, {"text": "第二次校正", "edit_version": version})
    assert ("第一次校正" in conflict.text, "第二次校正" in conflict.text) == (True, True)
    assert Transcript.objects.get(recording=recording).text == "第一次校正"
    admin.post(url, {"text": "第二次校正", "edit_version": conflict.context["form"]["edit_version"].value()})
    assert Transcript.objects.get(recording=recording).text == "第二次校正"
