import pytest
from django.db import connection
from sklearn.metrics import accuracy_score, roc_auc_score

from reviewapp.models import Job, Participant, Run
from reviewapp.training.queries.datasets import Dataset
from reviewapp.training.services import runs
from reviewapp.training.services.run_plans import plan_runs
from tests.files import build_corpus_rows, read_csv


@pytest.mark.slow
def test_metrics_match_predictions(corpus, train, admin):
    result = train("--corpus", "clinic", "--targets", "teacher", "--seed", 1)
    predictions = read_csv(admin.get(f"/runs/{result['run']}/predictions.csv").getvalue())
    truth, probabilities = (
        [row["label"] for row in predictions],
        [[float(row[f"p_{c}"]) for c in ("ad", "hc", "mci")] for row in predictions],
    )
    assert ({row["split"] for row in predictions}, len(predictions)) == ({"test"}, 6)
    assert result["test"]["accuracy"] == accuracy_score(truth, [row["predicted"] for row in predictions])
    assert result["test"]["auroc"] == pytest.approx(
        roc_auc_score(truth, probabilities, multi_class="ovr", average="weighted")
    )
    page = admin.get(f"/runs/{result['run']}/").text
    assert (page.count("<polyline"), f"{result['test']['auroc']:.3f}" in page) == (6, True)


@pytest.mark.slow
def test_dev_split_is_drawn_once(corpus, rows, train, import_rows):
    def list_dev_participants():
        return sorted(Participant.objects.filter(split="dev").values_list("visits__label", "code"))

    train("--corpus", "clinic:aft", "--objective", "classification", "--seed", 1, "--queue")
    drawn = list_dev_participants()
    train("--corpus", "clinic:PR", "--objective", "classification", "--seed", 2, "--queue")
    import_rows(rows)
    assert (list_dev_participants(), [label for label, _code in drawn]) == (drawn, ["AD", "HC", "MCI"])
    assert {row.recording.task.code for row in Run.objects.first().members.all()} == {"PR"}


@pytest.mark.slow
def test_unsplit_corpus_gets_test_split(import_rows, train):
    import_rows(build_corpus_rows(people=15, tasks=["PR"], split=""))
    assert train("--corpus", "clinic", "--objective", "classification")["test"]["recordings"] == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--corpus", "clinic"], "Choose the source of the target explanations: teacher, model"),
        (["--corpus", "clinic:CTD"], "neither a corpus nor a task"),
        (
            ["--corpus", "gaps", "--targets", "teacher"],
            "without a target explanation (1): gaps/HC/secretfile-0-AFT",
        ),
        (["--corpus", "gaps", "--objective", "classification"], "Classes without a training recording: AD"),
        (["--corpus", "clinic", "--model", "encoder=/no/such/folder"], "download_models"),
        (["--corpus", "clinic", "--learning-rate", "0"], "above 0"),
        (["--corpus", "clinic", "--epochs", "1001"], "at most 1000"),
    ],
)
def test_invalid_data_writes_nothing(corpus, rows, import_rows, train, options, expected_message):
    incomplete_rows = [row for row in rows if row["label"] != "AD"]
    incomplete_rows[0] |= {"explanation:teacher": "", "prediction:teacher": ""}
    import_rows(incomplete_rows, "gaps")
    assert expected_message in train(*options)["error_message"]
    assert not (Run.objects.exists() or Participant.objects.filter(split="dev").exists())


@pytest.mark.slow
def test_joint_run_with_binary_corpus(corpus, rows, import_rows, train):
    import_rows([row for row in rows if row["label"] != "MCI"], "binary", "--classes", "HC,AD")
    result = train("--corpus", "clinic:PR", "--corpus", "binary", "--objective", "classification")
    conditions = result["test"]["conditions"]
    assert [(row["corpus"], row["task"], row["auroc"] is None) for row in conditions] == [
        ("binary", "AFT", False),
        ("binary", "PR", False),
        ("clinic", "PR", False),
    ]
    binary = Run.objects.get().predictions.filter(recording__corpus__name="binary")
    assert all(row.p_mci is None and row.p_hc + row.p_ad == pytest.approx(1) for row in binary)


def test_planning_holds_no_write_lock(corpus, train, monkeypatch):
    def plan_then_move(*arguments):
        assert not connection.in_atomic_block
        plans = plan_runs(*arguments)
        Participant.objects.filter(code="SECRET009").update(split="train")
        return plans

    monkeypatch.setattr(runs, "plan_runs", plan_then_move)
    assert "Start again" in train("--corpus", "clinic", "--targets", "teacher", "--queue")["error_message"]
    assert not (Run.objects.exists() or Job.objects.filter(kind=Job.Kind.TRAIN).exists())


def test_repeated_requests_start_one_job(corpus, admin, tiny_models):
    data = {"corpora": ["clinic"], "targets": "teacher", "models": tiny_models}
    [run_id] = {admin.post("/api/runs/", data, "application/json").json()["id"] for _ in range(2)}
    Run.objects.update(fingerprint="trained")
    for _ in range(2):
        admin.post(f"/api/runs/{run_id}/generate/", {"corpus": "clinic"}, "application/json")
    assert Job.objects.filter(kind=Job.Kind.GENERATE).count() == 1


def test_large_run_is_stored_in_batches(corpus, train, monkeypatch):
    insert_rows, options = runs.insert_rows, ("--corpus", "clinic", "--targets", "teacher", "--queue")

    def fail_at_third_batch(table, rows):
        if table.objects.count() == 10:
            raise OSError("disk full")
        insert_rows(table, rows)

    monkeypatch.setattr(runs, "ID_BATCH_SIZE", 5)
    with monkeypatch.context() as patch:
        patch.setattr(runs, "insert_rows", fail_at_third_batch)
        assert train(*options)["error_message"] == "disk full"
    assert "not completely stored" in Run.objects.get(job__state="failed").job.error
    train(*options)
    run = Run.objects.get(job__state="queued")
    runs.check_recipe_unchanged(run, Dataset.from_run(run, transcripts=False))
    assert run.members.count() == corpus.recordings.count()
