import pytest

from reviewapp.models import AuditEvent, LabelChange, Recording, Visit
from tests.corpus_pages import create_run_on_all_recordings, get_labels, parse_table

BY_EDUCATION = {
    "source": "scores",
    "education_variable": "教育年限",
    "thresholds": [{"moca_hc": 20, "moca_mci": 12}, {"min_education_years": 6}],
}
pytestmark = pytest.mark.usefixtures("english")


@pytest.mark.parametrize("test", ["moca", "hkbc"])
def test_default_thresholds(import_rows, test):
    scores = {"moca": (30, 26, 25, 18, 17, 0), "hkbc": (30, 21, 20, 17, 16, 0)}[test]
    import_rows([{"participant_id": score, "audio": f"{score}.wav", test: score} for score in scores])
    labels = [Visit.objects.get(**{test: score}).label for score in scores]
    assert labels == ["HC", "HC", "MCI", "MCI", "AD", "AD"]


def test_more_severe_score_wins(import_rows):
    scores = [(28, 18), (17, 25)]
    import_rows([{"participant_id": a, "audio": f"{a}.wav", "moca": a, "hkbc": b} for a, b in scores])
    assert dict(Visit.objects.values_list("moca", "label")) == {28: "MCI", 17: "AD"}


@pytest.fixture
def post_rule(admin, register):
    url = f"/api/corpora/{register.pk}/label-rule/"
    return lambda **rule: admin.post(url, rule, content_type="application/json")


def test_rule_is_previewed_then_applied(post_rule):
    preview = post_rule(**BY_EDUCATION).json()
    changes = [(row["participant_id"], row["before"], row["after"]) for row in preview["changes"]]
    assert changes == [("001", "HC", "MCI"), ("002", "HC", "AD"), ("003", "MCI", "HC"), ("005", "MCI", "")]
    assert (preview["applied"], get_labels()) == (False, ["HC", "HC", "HC", "MCI", "HC", "MCI"])
    assert post_rule(**BY_EDUCATION, confirmation=preview["confirmation"]).json()["applied"]
    assert get_labels() == ["HC", "MCI", "AD", "HC", "HC", ""]
    stored = LabelChange.objects.values_list("visit__participant__code", "before", "after")
    assert sorted(stored) == changes
    events = AuditEvent.objects.filter(action="label.changed")
    assert set(events.values_list("actor", "subject", "detail", "at")) == {
        ("boss", f"visit:{row.visit_id}", f"{row.before} > {row.after or '-'}", row.at)
        for row in LabelChange.objects.all()
    }
    assert AuditEvent.objects.filter(action="corpus.label_rule_set").count() == 1


def test_rule_can_be_reverted(post_rule):
    labels = get_labels()
    for rule in (BY_EDUCATION, {"source": "diagnosis"}, {"source": "diagnosis_or_scores"}):
        assert post_rule(**rule, confirmation=post_rule(**rule).json()["confirmation"]).status_code == 200
    assert get_labels() == labels


def test_label_follows_education(post_rule, open_editor):
    post_rule(**BY_EDUCATION, confirmation=post_rule(**BY_EDUCATION).json()["confirmation"])
    open_editor(Recording.objects.get(code="0"))(**{"variable:教育年限": 6})
    assert get_labels()[0] == LabelChange.objects.last().after == "MCI"


def test_stale_preview_is_rejected(post_rule, open_editor):
    confirmation = post_rule(source="scores").json()["confirmation"]
    open_editor(Recording.objects.get(code="0"))(moca=3)
    assert "after the preview" in post_rule(source="scores", confirmation=confirmation).text
    assert not LabelChange.objects.exists()


def test_used_visit_keeps_its_label(post_rule):
    create_run_on_all_recordings()
    preview = post_rule(source="diagnosis").json()
    assert preview["problems"] == ["Visits that a study or a run uses would lose their label: 3."]
    assert post_rule(source="diagnosis", confirmation=preview["confirmation"]).status_code == 400
    assert "" not in get_labels()


def test_invalid_rules_are_rejected(post_rule):
    for changes in (
        {"education_variable": ""},
        {"education_variable": "site"},
        {"thresholds": []},
        {"thresholds": [{"min_education_years": 6}]},
        {"thresholds": [{}, {}]},
        {"thresholds": [{"moca_hc": 17}]},
    ):
        assert post_rule(**BY_EDUCATION | changes).status_code == 400, changes


def test_rule_is_set_in_the_browser(admin, register):
    url = f"/corpora/{register.pk}/labels/"
    form = admin.get(url).context["form"]
    fields = {field.name: "" if field.value() is None else field.value() for field in form} | {
        "0-moca_hc": 24
    }
    assert "Row 2 is incomplete" in admin.post(url, fields | {"1-moca_hc": 20}).text
    preview = admin.post(url, fields)
    assert parse_table(preview.text, "changes") == ["003 MCI → HC", "005 MCI → HC"]
    assert "MCI" in get_labels()
    page = admin.post(url, fields | {"confirmation": preview.context["plan"].confirmation}, follow=True).text
    assert ("Labels changed: 2" in page, set(get_labels())) == (True, {"HC"})
    stale = fields | {"0-moca_hc": 28}
    confirmation = admin.post(url, stale).context["plan"].confirmation
    assert "someone changed this" in admin.post(url, stale | {"confirmation": confirmation}).text
