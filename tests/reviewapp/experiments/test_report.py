import io
import json
import re
import shutil
import statistics
import zipfile
from xml.etree import ElementTree

import pytest
from django.core.management import call_command

from reviewapp.experiments.reports.classification import iter_classification_sections
from reviewapp.experiments.reports.outcomes import Outcomes
from reviewapp.models import Assignment, Experiment, Job, LabelChange, Prediction, Run, Source, Visit
from reviewapp.studies.services import studies
from tests.fake_service import make_completion
from tests.files import build_corpus_rows, read_csv, write_wav
from tests.modeling.metrics.references import compute_wilcoxon
from tests.tiny_baselines import write_tiny_ssl


def get_table_rows(result, key):
    return {tuple(row[:2]): row[2:] for row in result["report"][key]["rows"]}


def list_predictions(method, task, seed):
    cell = {"run__cells__method": method, "run__cells__task__code": task, "run__settings__seed": seed}
    return list(
        Prediction.objects.filter(**cell, recording__task__code=task).distinct().order_by("recording")
    )


@pytest.mark.slow
def test_methods_preset(corpus, experiment, plan, service, tmp_path):
    options = {
        "preset": "methods",
        "corpora": ["clinic:PR"],
        "ssl": {"epochs": 1},
        "models": plan["models"] | {"ssl": write_tiny_ssl(tmp_path)},
    }
    assert "no admin has allowed" in experiment(**options)["error_message"]
    call_command("allow_sending", "--corpus", "clinic", "--host", service.host)
    assert (experiment("--dry-run", **options)["new_runs"], Run.objects.count()) == (10, 0)
    service.script(make_completion("I cannot tell."))
    service.always = make_completion("HC")
    result = experiment(**options)

    rows = get_table_rows(result, "classification")
    assert [method for _condition, method in rows] == [
        "compact",
        "SSL model",
        "Text-only LLM",
        "Few-shot service",
        "Control: majority class",
        "Control: duration and silence",
    ]
    assert [len(request.audio) for request in service.requests] == [7] * 12
    few_shot = rows["clinic PR", "Few-shot service"]
    assert (few_shot[2], few_shot[6], "counted as wrong: 1" in few_shot[-1]) == (
        pytest.approx(3 / 12),
        None,
        True,
    )
    assert "Few-shot service does not beat “Control: majority class”" in " ".join(
        result["report"]["classification"]["warnings"]
    )

    ours, theirs = (
        [item.probabilities[item.recording.visit.label] for item in list_predictions(method, "PR", 42)]
        for method in ("compact", "ssl")
    )
    tests = get_table_rows(result, "tests")
    _statistic, p = compute_wilcoxon([a - b for a, b in zip(ours, theirs, strict=True)])
    assert tests["clinic PR", "SSL model"][4:6] == ["Wilcoxon", pytest.approx(p)]
    assert tests["clinic PR", "Few-shot service"][4] == "McNemar"


@pytest.mark.slow
def test_joint_and_voting_presets(corpus, experiment, admin, tmp_path):
    first = experiment("--output", tmp_path / "out", preset="joint", held_out=["clinic:AFT"])
    joint = Run.objects.filter(cells__method="joint").first()
    assert set(joint.members.exclude(split="test").values_list("recording__task__code", flat=True)) == {"PR"}
    accuracies = [
        statistics.mean(
            item.label == item.recording.visit.label for item in list_predictions("joint", "AFT", seed)
        )
        for seed in (42, 1)
    ]
    assert get_table_rows(first, "classification")["clinic AFT*", "Joint training"][2:4] == pytest.approx(
        [statistics.mean(accuracies), statistics.stdev(accuracies)]
    )
    # With two tasks, every disagreement is a tie, and AFT wins it.
    assert get_table_rows(first, "voting")["clinic", "Joint training"][1] == pytest.approx(
        statistics.mean(accuracies)
    )
    assert read_csv((tmp_path / "out/voting.csv").read_bytes())[0]["Visits"] == "6"

    jobs = Job.objects.count()
    second = experiment(name="votes", preset="voting", held_out=["clinic:AFT"])
    assert (second["new_runs"], second["reused_runs"], Job.objects.count()) == (0, 10, jobs)
    Visit.objects.filter(participant__code="SECRET000").update(label="AD")
    assert experiment("--dry-run", name="relabelled", preset="voting")["reused_runs"] == 0

    report = f"/experiments/{second['experiment']}/report/"
    figure = admin.get(report + "zh-hans/accuracy.svg").getvalue()
    assert ("准确率" in "".join(ElementTree.fromstring(figure).itertext()), b"href" in figure) == (
        True,
        False,
    )
    confusion = get_table_rows(second, "confusion")
    for label, predicted in re.findall(r"label=(\w+)&amp;predicted=(HC|AD)", admin.get(report).text):
        page = admin.get(
            f"/experiments/{second['experiment']}/recordings/?method=joint&label={label}&predicted={predicted}"
        )
        [row] = [row for row in second["report"]["confusion"]["rows"] if row[0] == label]
        assert page.text.count("<audio") == 2 * row[{"HC": 1, "AD": 3}[predicted]]
    assert len(confusion) == 3


@pytest.mark.slow
def test_ablation_preset(corpus, experiment, admin, raters, post_answers, run_command, tmp_path):
    result = experiment(
        preset="ablation", corpora=["clinic:PR"], seeds=[42], settings={"epochs": 30, "learning_rate": 0.01}
    )
    scored = get_table_rows(result, "explanations")
    assert [method for _condition, method in scored] == ["Multi-task", "Generation only"]
    assert get_table_rows(result, "classification")["clinic PR", "Generation only"][6] is None
    assert "local rule-based reader" in " ".join(result["report"]["classification"]["notes"])

    source = Source.objects.get(run__cells__method="multi-task")
    pairs = [
        {"candidate": item.text, "reference": item.recording.explanations.get(source__name="teacher").text}
        for item in source.explanations.all()
    ]
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    reference_scores = run_command("score_texts", tmp_path / "pairs.jsonl")["pairs"]
    assert scored["clinic PR", "Multi-task"][1] == pytest.approx(
        sum(item["f1"] or 0 for item in reference_scores) / 6, abs=1e-4
    )

    study = studies.create_study(
        name="s",
        splits=[(corpus, "test")],
        arms=[(source, True), (Source.objects.get(name="teacher"), False)],
        raters=raters,
        skip_incomplete=True,
        actor=None,
    )
    studies.open_study(study=study, actor=None)
    post_answers(Assignment.objects.first())
    rows = admin.get(f"/api/experiments/{result['experiment']}/report/").json()[f"ratings-{study.pk}"]["rows"]
    assert rows[0][:5] == [source.name, "Clinical relevance", "Overall", 1, 5]


@pytest.mark.slow
def test_failed_run_has_no_accuracy(corpus, experiment, service):
    call_command("allow_sending", "--corpus", "clinic", "--host", service.host)
    service.always = "too_long"
    result = experiment(preset="methods", corpora=["clinic:PR"], baselines=["few-shot"], seeds=[42])
    assert "Every recording failed" in result["error_message"]
    assert get_table_rows(result, "classification")["clinic PR", "Few-shot service"][2] is None


@pytest.mark.slow
def test_failed_condition_has_no_accuracy(corpus, experiment):
    result = experiment(preset="joint", seeds=[42])
    before = get_table_rows(result, "classification")
    failed = list_predictions("joint", "PR", 42)
    Prediction.objects.filter(pk__in=[row.pk for row in failed]).delete()
    Prediction.objects.bulk_create(
        Prediction(run=row.run, recording=row.recording, trained_on=False, error="timeout") for row in failed
    )
    sections = iter_classification_sections(Outcomes(Experiment.objects.get()))
    result = {"report": {section.key: {"rows": section.rows} for section in sections}}
    rows = get_table_rows(result, "classification")
    cells = rows.pop(("clinic PR", "Joint training"))
    assert cells[2] is None and "every prediction for a task failed" in cells[-1]
    assert [cells[2] for cells in rows.values()] == [before[key][2] for key in rows]
    assert get_table_rows(result, "voting")["clinic", "Joint training"][1] is None
    assert {condition for condition, _method in get_table_rows(result, "tests")} == {"clinic AFT"}


@pytest.mark.slow
def test_warnings_reach_every_format(import_rows, experiment, admin, tmp_path):
    rows = build_corpus_rows(people=9, split="train") + build_corpus_rows(people=6, first=9)
    directory = tmp_path / "clinic"
    # A test recording of PR that only the joint run is trained on.
    shutil.copyfile(write_wav(directory / rows[0]["audio"]), directory / rows[19]["audio"])
    import_rows(rows + build_corpus_rows(people=1, first=15, split=""))
    result = experiment(preset="joint", seeds=[42])
    counts = {key: cells[0] for key, cells in get_table_rows(result, "classification").items()}
    assert {(condition, count) for (condition, _method), count in counts.items()} == {
        ("clinic AFT", 6),
        ("clinic PR", 5),
    }
    warnings = " ".join(result["report"]["classification"]["warnings"])
    assert "training or dev set: 1." in warnings and "neither trained on nor tested: 1." in warnings
    url = f"/experiments/{result['experiment']}/"
    assert admin.get(url + "recordings/?method=separate").text.count("<audio") == 11

    LabelChange.objects.create(visit=Visit.objects.first(), before="AD", after="HC")
    expected = "Labels corrected since training was started: 1."
    report = admin.get(f"/api{url}report/").json()
    assert all(section["warnings"][0].startswith(expected) for section in report.values())
    table, workbook, figure = (
        admin.get(f"{url}report/en/{name}").getvalue()
        for name in ("tests.csv", "tests.xlsx", "confusion.svg")
    )
    assert {row["Warnings"].startswith(expected) for row in read_csv(table)} == {True}
    assert expected in " ".join(ElementTree.fromstring(figure).itertext())
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        assert any(expected.encode() in archive.read(name) for name in archive.namelist())
