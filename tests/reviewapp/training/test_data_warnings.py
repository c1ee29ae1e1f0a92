import io
import shutil

import pytest
from django.core.management import call_command

from reviewapp.models import Participant, Prediction, Recording, Run, Visit
from reviewapp.training.services.predictions import find_trained_on_recordings
from tests.files import build_corpus_rows, write_wav

CLASSIFY = ("--objective", "classification")


@pytest.mark.slow
def test_copies_are_excluded(rows, import_rows, tiny_options, admin, tmp_path):
    for original, copy in zip(rows[:6], rows[18:], strict=True):
        if copy["task"] == "PR" or copy["label"] == "HC":
            directory = tmp_path / "clinic"
            shutil.copyfile(write_wav(directory / original["audio"]), directory / copy["audio"])
    import_rows(rows + build_corpus_rows(people=2, first=12, split=""))
    output = io.StringIO()
    call_command("train", "--corpus", "clinic", *CLASSIFY, "--epochs", 1, *tiny_options, stdout=output)

    run = Run.objects.get()
    test = admin.get(f"/api/runs/{run.pk}/test/").json()
    independent = run.predictions.filter(recording__task__code="AFT").exclude(recording__visit__label="HC")
    expected = sum(row.label == row.recording.visit.label for row in independent) / 2
    assert (test["recordings"], test["trained_on"], test["accuracy"]) == (2, 4, expected)
    assert "clinic:PR test set (0): accuracy —" in output.getvalue()
    for text in (output.getvalue(), admin.get(run.get_absolute_url()).text, " ".join(test["warnings"])):
        assert "also in the training or dev set: 4." in text
        assert "neither trained on nor tested: 2." in text

    Prediction.objects.update(label="", error="unreadable", p_hc=None, p_mci=None, p_ad=None)
    assert admin.get(f"/api/runs/{run.pk}/test/").json()["accuracy"] is None


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["classification", "multi-task", "generation"])
def test_unlabelled_visit_is_left_out(rows, import_rows, train, admin, objective):
    follow_up = {"participant_id": "SECRET000", "visit": "2", "audio": "new.wav", "task": "CTD"}
    import_rows([*rows, follow_up])
    assert (
        "clinic/new"
        in train("--corpus", "clinic", "--objective", objective, "--targets", "teacher")["error_message"]
    )
    Recording.objects.filter(code="new").update(imported_path="")  # As for a recording from the clinic.
    train("--corpus", "clinic", "--objective", objective, "--targets", "teacher", "--queue")
    run = Run.objects.get()
    assert run.members.count() == len(rows)
    assert "left out of training and test figures: 1." in admin.get(run.get_absolute_url()).text


def test_generation_keeps_unlabelled_target(corpus, train, admin):
    Visit.objects.filter(participant__code="SECRET000").update(label="")
    corpus.recordings.update(imported_path="")
    train("--corpus", "clinic", "--objective", "generation", "--targets", "teacher", "--queue")
    run = Run.objects.get()
    assert run.members.count() == corpus.recordings.count()
    assert admin.get(f"/api/runs/{run.pk}/test/").json()["data"]["unlabelled"] == 0


def test_code_matches_across_corpora(corpus, import_rows, train):
    codes = ["secret000", "SECRET009", "other"]
    other = import_rows([{"participant_id": code, "audio": f"{code}.wav"} for code in codes], "screening")
    train("--corpus", "clinic", *CLASSIFY, "--queue")
    matches = find_trained_on_recordings(Run.objects.get(), other.recordings.all())
    assert matches == {Recording.objects.get(code="secret000").pk}


@pytest.mark.slow
def test_shared_codes_stay_in_metrics(corpus, import_rows, train):
    other = import_rows(build_corpus_rows(people=3, first=30), "other")
    for index, participant in enumerate(other.participants.all()):
        Participant.objects.filter(pk=participant.pk).update(code=f"SECRET{index:03}")
    result = train("--corpus", "clinic", "--corpus", "other", *CLASSIFY)
    assert (result["test"]["recordings"], result["test"]["trained_on"]) == (12, 0)
    assert result["data"]["same_code"] == 6


@pytest.mark.slow
def test_superseded_take_is_unused(corpus, train, run_command, service):
    take = corpus.recordings.get(code="HC/secretfile-0-PR")
    Recording.objects.filter(pk=take.pk).update(superseded=True)
    train("--corpus", "clinic", "--targets", "teacher", "--queue")
    call_command("allow_sending", "--corpus", "clinic", "--host", service.host)
    assert run_command("teach", "--corpus", "clinic", "--source", "new")["done"] == 23
    assert (Run.objects.get().members.count(), take.uses.count(), take.replies.count()) == (23, 0, 0)
