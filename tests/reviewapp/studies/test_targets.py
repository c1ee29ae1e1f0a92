import re

import pytest

from reviewapp.models import Assignment, Participant, Run, Source
from reviewapp.training.queries.datasets import Dataset
from tests.files import build_corpus_rows

LOW, PLAIN = "SECRET003", "SECRET004"


@pytest.fixture
def revised(import_rows, create_pilot_study, post_answers):
    """Nine training participants, one dev and one test. All are revised but one, and one scored low."""
    rows = (
        build_corpus_rows(9, ["PR"], "train")
        + build_corpus_rows(1, ["PR"], "dev", 9)
        + build_corpus_rows(1, ["PR"], "test", 10)
    )
    corpus = import_rows(rows)
    study = create_pilot_study(corpus, splits=[(corpus, split) for split in ("train", "dev", "test")])
    for assignment in Assignment.objects.all():
        code = assignment.case.recording.visit.participant.code
        post_answers(
            assignment,
            "5255" if code == LOW else "3411",
            **({} if code == PLAIN else {"revision_1": f"修订{code}"}),
        )
    return study


def create_targets(admin, study, **options):
    form = {"source": "teacher", "name": "revised"} | options
    return admin.post(f"/api/studies/{study.pk}/targets/", form, content_type="application/json").json()


def test_form_counts_exclusions(revised, admin):
    page = admin.get(f"/studies/{revised.pk}/targets/").text
    for reason in ("in the test set", "in the development set", "scored low"):
        assert re.search(rf'{reason}</td>\s*<td class="number">1<', page)
    form = {"arm": revised.arms.first().pk, "lowest_score": 3, "name": "revised", "create": ""}
    assert "is made" in admin.post(f"/studies/{revised.pk}/targets/", form, follow=True).text
    assert Source.objects.get(name="revised").explanations.count() == 7
    assert "Choose another name" in create_targets(admin, revised)["detail"]
    assert create_targets(admin, revised, name="all", keep_revised=True)["used"] == 8


@pytest.mark.slow
def test_targets_exclude_dev_test_and_low(revised, admin, run_command, tiny_options):
    create_targets(admin, revised)
    Participant.objects.filter(code="SECRET000").update(split="dev")
    Participant.objects.filter(code="SECRET001").update(split="test")
    result = run_command(
        "train", *tiny_options, "--epochs", 1, "--corpus", "clinic", "--targets", "revised", "--seed", 1
    )
    data = Dataset.from_run(Run.objects.get(pk=result["run"]), transcripts=False)
    is_revised = {sample.participant[-9:]: sample.target.startswith("修订") for sample in data.train}
    assert is_revised == {f"SECRET00{number}": number != 4 for number in (2, 4, 5, 6, 7, 8)}
    assert [sample.target[:4] for sample in data.dev + data.test] == ["找词困难"] * 4


def test_test_set_gives_no_targets(study, post_answers, admin):
    post_answers(Assignment.objects.first(), revision_1="修订")
    assert "No revision can be used" in create_targets(admin, study)["detail"]
    assert not Source.objects.filter(name="revised").exists()
