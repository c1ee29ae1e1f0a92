from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from django.apps import apps
from django.db import connection
from django.utils import timezone

from modeling.audio import waveform
from reviewapp.clinic.queries.screening_result import ScreeningResult
from reviewapp.core.subprocesses import PersistentSubprocess
from reviewapp.demo.seed import DATA_DIRECTORY
from reviewapp.jobs.registry import load_arguments
from reviewapp.models import (
    AuditEvent,
    Finding,
    Job,
    Participant,
    Recording,
    Registration,
    Run,
    Screening,
    SpeechTask,
    Visit,
)
from tests.clinic import VOICE_PATHS, build_upload, load_csrf_field, upload_take, write_audio
from tests.server import wait_until


@pytest.mark.slow
def test_command_matches_api(run, run_command, admin, run_queued_jobs, tmp_path, settings):
    def list_media_files():
        return sorted(settings.MEDIA_ROOT.rglob("*"))

    before, report = list_media_files(), tmp_path / "report.html"
    output = run_command(
        "screen", "--run", run["run"], "--task", "aft", "--task", "CTD", *VOICE_PATHS[:2], "--report", report
    )
    assert (list_media_files(), Finding.objects.count()) == (before, 0)
    assert [result["trained_on"] for result in output["results"]] == [True, False]
    for result in output["results"]:
        assert sum(result["probabilities"].values()) == pytest.approx(1)
        assert result["label"] == max(result["probabilities"], key=result["probabilities"].get)
    assert output["test"] == {"accuracy": run["test"]["accuracy"], "recordings": 6}
    assert "The model was not trained on these tasks: CTD." in output["cautions"]
    assert f"准确率为 {run['test']['accuracy']:.1%}" in report.read_text("utf-8")

    form = {
        "run": run["run"],
        "participant": "NEW1",
        "task": ["AFT", "CTD"],
        "audio": [*map(build_upload, VOICE_PATHS[:2])],
    }
    url = f"/api/screenings/{admin.post('/api/screenings/', form).json()['id']}/"
    assert ("results" in admin.get(url).json(), admin.get(url + "report/").status_code) == (False, 400)
    job, stored = run_queued_jobs(), admin.get(url).json()
    assert (load_arguments(job).queue, stored["vote"], stored["cautions"]) == (
        "screen",
        output["vote"],
        output["cautions"],
    )
    for api_result, command_result in zip(stored["results"], output["results"], strict=True):
        assert api_result["probabilities"] == pytest.approx(command_result["probabilities"], abs=0.01)
    assert "不是诊断" in admin.get(url + "report/").text

    payload = {"run": run["run"], "corpus": "screening"}
    for code, status in {"NEW1": 202, "ｎew1": 202, "NEW2": 400}.items():
        assert (
            admin.post(
                "/api/screenings/visit/", payload | {"participant": code}, content_type="application/json"
            ).status_code
            == status
        )
    Participant.objects.get(code="NEW1").delete()
    assert not Finding.objects.exists()
    assert "NEW1" not in f"{list(Job.objects.values())}{list(AuditEvent.objects.values())}"


@pytest.mark.slow
def test_unusable_audio_has_no_label(run, run_command, admin, run_queued_jobs, tmp_path, settings):
    seconds = np.arange(160_000) / 16_000
    waveforms = {
        "silent": 0 * seconds,
        "steady noise": np.random.default_rng(0).normal(0, 0.1, len(seconds)),
        "no speech": 0.3 * np.sin(2 * np.pi * 1000 * seconds) * (seconds % 1 < 0.5),
    }
    paths = {cause: write_audio(tmp_path / f"{cause}.flac", samples) for cause, samples in waveforms.items()}
    paths["cannot be read"] = DATA_DIRECTORY / "manifest.csv"
    output = run_command("screen", "--run", run["run"], "--task", "PR", *paths.values())
    for cause, result in zip(paths, output["results"], strict=True):
        assert (result["label"], result["probabilities"], result["explanation"]) == (None, None, None)
        assert cause in " ".join(result["problems"])
    assert (output["vote"]["label"], "No recording could be judged" in output["error_message"]) == (
        None,
        True,
    )

    aft, pr = (f"audio-{SpeechTask.objects.get(code=code).pk}" for code in ("AFT", "PR"))
    form = {"run": run["run"], "code": "NEW1", "language": "en"}
    before = sorted(settings.MEDIA_ROOT.rglob("*"))
    response = admin.post(
        "/screenings/new/",
        form | {aft: build_upload(VOICE_PATHS[1]), pr: build_upload(paths["cannot be read"])},
    )
    assert "manifest.csv: The file cannot be read" in response.text
    assert (sorted(settings.MEDIA_ROOT.rglob("*")), Participant.objects.filter(code="NEW1").count()) == (
        before,
        0,
    )

    url = admin.post(
        "/screenings/new/", form | {aft: build_upload(VOICE_PATHS[1]), pr: build_upload(paths["silent"])}
    ).url
    run_queued_jobs()
    page = admin.get(url).text
    for text in ("voted for it: 1 of 1", "and so no vote: 1", "is silent", "not trained on this language"):
        assert text in page

    Run.objects.update(fingerprint="")
    assert (
        "finished training"
        in run_command("screen", "--run", run["run"], "--task", "PR", VOICE_PATHS[1])["error_message"]
    )


@pytest.mark.parametrize(
    ("labels", "expected_label", "disagreement", "tied"),
    [
        ({"CTD": "AD", "AFT": "AD", "PR": ""}, "AD", False, False),
        ({"CTD": "MCI", "AFT": "HC", "PR": "MCI"}, "MCI", True, False),
        ({"CTD": "AD", "AFT": "HC", "PR": "AD", "FPD": "HC"}, "HC", True, True),
    ],
)
def test_vote_cautions(labels, expected_label, disagreement, tied):
    job = Job.objects.create(kind="train", arguments={})
    findings = [
        Finding(label=label, recording=Recording(task=SpeechTask(code=code), sha256=code))
        for code, label in labels.items()
    ]
    result = ScreeningResult(Run.objects.create(job=job, settings={}), findings)
    output = " ".join(result.cautions)
    assert (result.label, "disagree" in output, "tied" in output) == (expected_label, disagreement, tied)
    assert "same file" not in output
    assert "no test result" in result.accuracy_text


@pytest.mark.slow
def test_duplicate_file_caution(run, run_command):
    output = run_command(
        "screen", "--run", run["run"], "--task", "AFT", "--task", "PR", VOICE_PATHS[1], VOICE_PATHS[1]
    )
    assert "The same file was given more than once, so these votes are not independent." in output["cautions"]


@pytest.mark.slow
def test_converted_copy_is_trained_on(run, admin, tmp_path):
    converted = write_audio(tmp_path / "converted.flac", waveform.decode(VOICE_PATHS[0]))
    form = {"run": run["run"], "corpus": "clinic", "participant": "NEW1", "task": "AFT"}
    admin.post("/api/screenings/", form | {"audio": [build_upload(converted), build_upload(VOICE_PATHS[1])]})
    assert [result.trained_on for result in Finding.objects.all()] == [True, False]


@pytest.mark.slow
def test_subprocess_idle_timeout():
    subprocess = PersistentSubprocess("run_jobs", idle_timeout_seconds=0.3)
    first = subprocess.send_line("0 0")
    subprocess.start_idle_timer()
    assert subprocess.send_line("0 0") is first
    subprocess.start_idle_timer()
    wait_until(lambda: first.poll() is not None)
    second = subprocess.send_line("0 0")
    assert (second is first, second.poll()) == (False, None)
    subprocess.kill_process()


@pytest.mark.slow
def test_staff_screen_a_training_code(run, staff, run_queued_jobs, monkeypatch):
    monkeypatch.delattr(waveform, "decode")
    code = Participant.objects.filter(split="train").first().code
    field = f"audio-{SpeechTask.objects.get(code='AFT').pk}"
    form = load_csrf_field(staff, "/screenings/new/") | {"run": run["run"], "code": code, "language": "zh"}
    (url,) = {
        staff.post("/screenings/new/", form | {field: build_upload(VOICE_PATHS[1])})["Location"]
        for _click in range(2)
    }
    monkeypatch.undo()
    run_queued_jobs()
    assert Screening.objects.count() == 1
    assert "same code in another corpus" in staff.get(url).text
    assert "编号相同" in staff.get(url + "report/").text
    form = load_csrf_field(staff, url) | {"run": run["run"]}
    assert len({staff.post(url + "again/", form)["Location"] for _click in range(2)}) == 1


@pytest.mark.slow
def test_staff_cannot_hear_imported_visit(run, staff, admin, run_queued_jobs):
    recording = Recording.objects.first()
    form = {"run": run["run"], "corpus": "clinic", "participant": recording.visit.participant.code}
    response = admin.post("/api/screenings/visit/", form, content_type="application/json")
    url = f"/screenings/{response.json()['id']}/"
    run_queued_jobs()
    audio_url = f"/visits/audio/{recording.public_id}"
    assert [client.get(audio_url).status_code for client in (staff, admin)] == [404, 200]
    assert [audio_url in client.get(url).text for client in (staff, admin)] == [False, True]


@pytest.mark.slow
def test_unlabelled_visit_allows_training(run, staff, run_command, tiny_options):
    participant = Participant.objects.filter(split="train").first()
    form = {"run": run["run"], "corpus": participant.corpus_id, "code": participant.code, "returning": "on"}
    audio = {f"audio-{SpeechTask.objects.get(code='AFT').pk}": build_upload(VOICE_PATHS[1])}
    staff.post("/screenings/new/", form | audio | {"language": "zh"})
    assert Visit.objects.filter(label="").count() == 1
    output = run_command("train", "--corpus", "clinic", "--targets", "teacher", "--epochs", 1, *tiny_options)
    assert output["test"]["recordings"] == 6


@pytest.mark.slow
def test_report_after_retake(run, link, staff, run_queued_jobs):
    def start_screening():
        return staff.post(Registration.objects.get().get_absolute_url() + "screen/", {"run": run["run"]}).url

    upload_take(link, "AFT", VOICE_PATHS[1])
    url = start_screening()
    run_queued_jobs()
    report = staff.get(url + "report/").text
    Visit.objects.filter(participant__split="test").update(label="")
    assert staff.get(url + "report/").text == report
    start_screening()
    upload_take(link, "AFT", VOICE_PATHS[2])
    assert "replaced after this screening was started" in run_queued_jobs().error
    assert "have since been replaced: AFT" in staff.get(url).text
    start_screening()
    assert (
        Screening.objects.first().findings.get().recording.original.read_bytes()
        == VOICE_PATHS[2].read_bytes()
    )


@pytest.mark.parametrize(("text", "new_label"), [("最终诊断：MCI", "MCI"), ("无法判断。", "")])
def test_recomputed_report_shows_old_result(corpus, staff, text, new_label):
    jobs = [Job.objects.create(kind=kind, arguments={}, state="done") for kind in ("train", "screen")]
    run = Run.objects.create(job=jobs[0], method="dual-head", settings={"objective": "generation"})
    recording = corpus.recordings.filter(task__code="AFT").first()
    screening = Screening.objects.create(visit=recording.visit, run=run, job=jobs[1])
    screening.findings.create(recording=recording, label="AD", explanation=text)
    migration = import_module("reviewapp.migrations.0003_reparse_explanations")
    migration.recompute_values(apps, SimpleNamespace(connection=connection))
    assert Finding.objects.get().label == new_label
    time = f"{timezone.localtime(AuditEvent.objects.get(action='values.recomputed').at):%Y-%m-%d %H:%M}"
    url = screening.get_absolute_url()
    assert f"recomputed this result on {time}. Before that, the vote was AD: AFT AD." in staff.get(url).text
    assert f"{time} 重新计算了本结果。此前的综合筛查结果为 AD：AFT AD。" in staff.get(url + "report/").text


def test_recomputed_accuracy_is_shown(corpus, staff):
    jobs = [Job.objects.create(kind=kind, arguments={}, state="done") for kind in ("train", "screen")]
    run = Run.objects.create(job=jobs[0], method="dual-head", settings={})
    recording = corpus.recordings.first()
    run.members.create(recording=recording, split="test")
    label = recording.visit.label
    prediction = run.predictions.create(recording=recording, label=label, trained_on=False)
    detail = f"prediction:{prediction.pk} label '' → {label!r}"
    AuditEvent.objects.create(action="values.recomputed", subject=f"run:{run.pk}", detail=detail)
    screening = Screening.objects.create(visit=recording.visit, run=run, job=jobs[1])
    screening.findings.create(recording=recording, label="AD")
    page = staff.get(screening.get_absolute_url()).text
    assert "right on 100.0%" in page and "its accuracy was 0.0%" in page
