import pytest

from reviewapp.models import Assignment
from tests.files import build_corpus_rows, read_csv


@pytest.fixture
def shared(import_rows, create_pilot_study, post_answers):
    """Wang scores the teacher's relevance a point under Li, and three points under on one case."""
    study = create_pilot_study(import_rows(build_corpus_rows(people=3)), overlap=100)
    for assignment in Assignment.objects.all():
        recording, by_li = assignment.case.recording, assignment.rater.username == "li"
        teacher = 5 if by_li else 2 if recording.code == "HC/secretfile-0-PR" else 4
        model = 4 if recording.visit.label == "HC" else 1
        extra = {"played": "1" * 25 + "0" * 75, "seconds": 30} if by_li else {"marks_1": "0-4"}
        post_answers(assignment, f"{teacher}5{model}3", **extra)
    return study


def test_differences_and_rater_statistics(shared, admin):
    results = admin.get(f"/api/studies/{shared.pk}/results/").json()
    paired = results["between_sources"][0]["difference"]
    assert (paired["value"], paired["n_a"], paired["participants"]) == (pytest.approx(52 / 12 - 2), 12, 3)
    outcome = {(row["a"], row["criterion"]): row["difference"] for row in results["correct_against_wrong"]}
    assert (outcome["model", "relevance"]["value"], outcome["teacher", "relevance"]["value"]) == (3, None)
    li, wang = results["raters"]
    assert (li["median_seconds"], li["played"], wang["played"]) == (30, 0.25, 0)
    assert wang["against_others"]["relevance"]["value"] == pytest.approx(-8 / 12)
    same = [row["agreement"]["percent_agreement"]["value"] for row in results["agreement"][:3]]
    assert same == [0.5, 0, 1]
    assert "<b>-0.67</b>" in admin.get(f"/studies/{shared.pk}/agreement/").text
    assert "<b>2.33</b>" in admin.get(f"/studies/{shared.pk}/results/").text


def test_disagreement_threshold(shared, admin):
    page = admin.get(f"/studies/{shared.pk}/disagreements/").text
    assert (page.count("secretfile"), "secretfile-0-PR" in page, ">找词困难</span>" in page) == (
        1,
        True,
        True,
    )


@pytest.mark.slow
def test_dictionary_covers_every_column(shared, admin):
    columns = list(read_csv(admin.get(f"/studies/{shared.pk}/ratings.csv").getvalue())[0])
    entries = read_csv(admin.get(f"/studies/{shared.pk}/dictionary.csv").getvalue())
    assert [entry["column"] for entry in entries] == columns
    assert all(entry["meaning_en"].isascii() and not entry["meaning_zh"].isascii() for entry in entries)
