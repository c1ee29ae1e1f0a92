import io
import zipfile

import pytest

from reviewapp.models import Assignment, Explanation, Recording, Source
from reviewapp.studies.services import studies
from tests.files import read_csv, write_manifest


@pytest.mark.slow
def test_generated_source_has_flags(corpus, train, run_command, admin, raters, post_answers, tmp_path):
    run = train("--corpus", "clinic", "--targets", "teacher", "--epochs", 8, "--learning-rate", 0.01)["run"]
    generate = ("generate", "--run", run, "--corpus", "clinic", "--max-new-tokens", 8)
    first = run_command(*generate)
    assert (first["done"], first["cut"], first["trained_on"]) == (6, 6, 0)
    assert "new source name" in run_command(*generate, "--max-new-tokens", 80)["error_message"]
    train_result = run_command(*generate, "--split", "train")
    assert (train_result["done"], train_result["trained_on"]) == (12, 12)
    assert "belongs to something else" in run_command(*generate, "--source", "Teacher")["error_message"]

    exported = admin.get(f"/corpora/{corpus.pk}/manifest.csv").getvalue()
    (tmp_path / "clinic/copy.csv").write_bytes(exported)
    run_command("import_corpus", tmp_path / "clinic/copy.csv", "--name", "copy")
    assert (
        Explanation.objects.filter(recording__corpus__name="copy", trained_on=True, cut=True).count()
        == train_result["cut"]
        > 0
    )
    forged = write_manifest(
        tmp_path / "later",
        [
            {
                "recording_id": "HC/secretfile-0-PR",
                "participant_id": "1",
                "audio": "a.wav",
                f"explanation:run-{run}": "mine",
            }
        ],
    )
    assert (
        "belongs to something else"
        in run_command("import_corpus", forged, "--name", "third")["problems"][0]["message"]
    )

    source = Source.objects.get(run=run)
    assert not source.saw_label
    assert not Explanation.objects.filter(
        trained_on=True, recording__visit__participant__split="test"
    ).exists()
    arms = [(source, True), (Source.objects.get(name="model"), False)]
    study = studies.create_study(name="s", splits=[(corpus, "train")], arms=arms, raters=raters, actor=None)
    studies.open_study(study=study, actor=None)
    post_answers(case := Assignment.objects.first())
    for url in (
        corpus.get_absolute_url(),
        study.get_absolute_url(),
        "/studies/new/",
        f"/recordings/{case.case.recording.public_id}/",
    ):
        assert "Participant seen in training" in admin.get(url).text
    assert "They flatter that model" in admin.get(f"/studies/{study.pk}/results/").text
    assert [
        row["trained_on"] for row in read_csv(admin.get(f"/studies/{study.pk}/ratings.csv").getvalue())
    ] == ["1", "0"]


@pytest.mark.slow
def test_api_trains_and_exports_model(corpus, admin, run_queued_jobs, tiny_models, tmp_path):
    def post_json(url, **data):
        return admin.post(url, data, content_type="application/json").json()

    run = post_json(
        "/api/runs/", corpora=["clinic"], targets="teacher", epochs=8, learning_rate=0.01, models=tiny_models
    )["id"]
    assert "not finished" in post_json(f"/api/runs/{run}/generate/", corpus="clinic")["detail"]
    run_queued_jobs()
    post_json(f"/api/runs/{run}/generate/", corpus="clinic", max_new_tokens=4)
    assert run_queued_jobs().result["done"] == 6

    archive = zipfile.ZipFile(io.BytesIO(admin.get(f"/api/runs/{run}/download/").getvalue()))
    archive.extractall(tmp_path)
    assert b"SECRET" not in archive.read(f"run-{run}/run.json")
    from modeling.neural.prediction import load

    row = admin.get(f"/api/runs/{run}/predictions/").json()["results"][0]
    audio = Recording.objects.get(code=row["recording_id"]).playback
    assert load(tmp_path / f"run-{run}")(audio, task=row["task"]).probabilities["AD"] == pytest.approx(
        row["p_ad"], abs=0.01
    )
