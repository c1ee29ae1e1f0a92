"""Flag scopes, the finality notice and unsubmitted changes."""

import io
import random
import re

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from pytest_django.asserts import assertInHTML

from reviewapp.models import Assignment, Revision, Submission
from reviewapp.studies.review import blinding
from reviewapp.studies.services import targets
from tests.reviewapp.studies.review.helpers import get_assignments, submit_blind_steps

FLAG = {"flagged": "on", "reason": "说话人不对"}


def get_json(admin, study, endpoint):
    return admin.get(f"/api/studies/{study.pk}/{endpoint}/").json()


def get_visible_steps(rater):
    return [step for entry in blinding.list_cases(rater) for step in entry.steps]


def test_recording_flag_excludes_earlier_pages(blinded, raters, post_answers, admin, exported):
    study, (case, _other) = blinded(overlap=100), get_assignments(raters[0])
    post_answers(case, "54", step=1, marks_1="0-2")
    post_answers(case, step=2, flag_scope="recording", **FLAG)
    columns = ("flag", "flag_scope", "relevance", "unsupported")
    assert [[row[name] for name in columns] for row in exported(study)] == [
        [FLAG["reason"], "recording", "", ""]
    ] * 3
    results = get_json(admin, study, "results")
    assert (results["scores"], results["flagged"], results["flagged_recordings"]) == ([], 1, 1)
    assert admin.get(f"/studies/{study.pk}/results/").text.count("All scores of this rater") == 1

    post_answers(case, "32", step=2)
    assert {(row["position"], row["relevance"]) for row in exported(study)} == {("1", "5"), ("2", "3")}


def test_recording_flag_excludes_revisions_and_targets(corpus, create_pilot_study, post_answers, admin):
    corpus.participants.update(split="train")
    study = create_pilot_study(corpus, splits=[(corpus, "train")], blinded=True)
    arm, case = study.arms.get(revisable=True), Assignment.objects.filter(turn=0).first()
    post_answers(case, "55", step=1, revision_1="改过的")
    assert list(targets.plan_targets(arm=arm).revisions.values()) == ["改过的"]
    post_answers(case, step=2, **FLAG)
    assert (targets.plan_targets(arm=arm).revisions, Revision.objects.filter_current(study.pk).count()) == (
        {},
        0,
    )
    assert get_json(admin, study, "results")["revisions"][0]["revised"] == 0


def test_explanation_flag_keeps_other_pages(blinded, raters, post_answers, admin, exported):
    study, (case, other) = blinded(overlap=100), get_assignments(raters[0])
    assert (
        post_answers(case, step=1, flag_scope="explanation-1", **FLAG).json()["next"] == f"{case.public_id}/2"
    )
    post_answers(case, "33", step=2)
    submit_blind_steps(post_answers, other)
    assert get_json(admin, study, "progress")["raters"][0]["finished"] == 0
    post_answers(case, "22", step=3)
    post_answers(other, step=3, flag_scope="recording", **FLAG)
    rows = [row for row in exported(study) if row["flag_scope"] != "recording"]
    assert sorted((row["position"], row["flag_scope"], row["relevance"]) for row in rows) == [
        ("1", "explanation", ""),
        ("2", "", "3"),
        ("3", "", "2"),
    ]
    assert get_json(admin, study, "results")["flagged_after_label"] == 1
    methods = get_json(admin, study, "methods")["en"]
    assert "1 were flagged after the rater" in methods and "unratable (n = 1)" in methods


def test_explanation_flag_on_shared_page(study, post_answers, exported):
    case = Assignment.objects.first()
    assert post_answers(case, flag_scope="explanation-3", **FLAG).status_code == 422
    assert post_answers(case, "54", flag_scope="explanation-1", **FLAG).json()["field"] == "score-2-relevance"
    post_answers(case, "5432", flag_scope="explanation-1", revision_1="改过的", **FLAG)
    rows = [(row["source"], row["flag"], row["relevance"], row["revision"]) for row in exported(study)]
    assert rows == [("teacher", FLAG["reason"], "", ""), ("model", "", "3", "")]


@pytest.mark.slow
def test_notice_precedes_every_lock(blinded, raters, post_answers, sign_in):
    """Over random submissions, a page announces finality if and only if a step then becomes final."""
    blinded(people=3, overlap=100)
    generator, rater, lock_count = random.Random(0), raters[0], 0
    client = sign_in(rater)
    while steps := [step for step in get_visible_steps(rater) if not step.final and step.number < 3]:
        step, scope = generator.choice(steps), generator.choice([None, None, "recording", "explanation-1"])
        finality = blinding.get_review_content(rater, step.case.public_id, step.number).finality
        case = Assignment.objects.get(pk=step.case.assignment_id)
        fields = {"flag_scope": scope, **FLAG} if scope else {}
        response = post_answers(case, "54", step=step.number, client=client, finality=finality, **fields)
        assert response.status_code == 200
        locked = blinding.get_review_content(rater, step.case.public_id, step.number).step.final
        assert locked == (("flag" if scope == "recording" else "scores") in finality)
        lock_count += locked
    assert lock_count == 3


def test_prefetched_page_has_notice(blinded, raters, post_answers, sign_in):
    blinded(people=1, overlap=100)
    skipped, current = get_assignments(raters[0])
    post_answers(skipped, step=1)
    post_answers(current, step=1)
    page = sign_in(raters[0]).get(f"{current.get_absolute_url()}2/following").context["review_page"]
    assert (page.step.id, page.finality) == (f"{skipped.public_id}/2", "scores flag")


def test_outdated_page_needs_confirmation(blinded, raters, post_answers):
    blinded(overlap=100)
    first, second = get_assignments(raters[0])
    submit_blind_steps(post_answers, second)
    response = post_answers(first, step=1, finality="", **FLAG)
    assert (response.status_code, response.json()["finality"], first.submissions.count()) == (422, "flag", 0)
    assert post_answers(first, step=1, finality="flag", **FLAG).json()["submitted"]


@pytest.mark.slow
def test_admin_sees_unsubmitted_changes(study, post_answers, admin, tmp_path):
    changed, resubmitted, drafted = Assignment.objects.all()[:3]
    for case in (changed, resubmitted):
        post_answers(case)
        post_answers(case, "1111", action="draft")
    post_answers(resubmitted, "1111")
    post_answers(drafted, action="draft")
    notice = "not submitted again: 1."
    page = admin.get(study.get_absolute_url()).text
    assert notice in re.search(r'close/?" data-confirm="(.*?)"', page)[1]
    assertInHTML(f"<li>{changed.rater} · {changed.case.recording.code}</li>", page)
    assert notice in admin.get(f"/studies/{study.pk}/results/").text
    assert sum(row["unsubmitted_changes"] for row in get_json(admin, study, "progress")["raters"]) == 1
    assert admin.post(f"/api/studies/{study.pk}/close/").json()["unsubmitted_changes"] == 1
    call_command(
        "export_ratings", study.name, output=tmp_path / "ratings.csv", stderr=(stderr := io.StringIO())
    )
    assert notice in stderr.getvalue()


def test_line_breaks_are_not_a_revision(study, post_answers):
    case = Assignment.objects.first()
    case.case.recording.explanations.update(text="第一行\r\n第二行")
    assert post_answers(case, revision_1="第一行\n第二行").json()["submitted"]
    assert not Revision.objects.exists()


@pytest.mark.slow
def test_migrated_flags_keep_their_effect(blinded, raters, post_answers, exported, sign_in):
    study, (first, second) = blinded(overlap=100), get_assignments(raters[0])
    post_answers(first, step=1, **FLAG)
    post_answers(second, "54", step=1)
    post_answers(second, step=2, **FLAG)
    MigrationExecutor(connection).migrate([("reviewapp", "0003_reparse_explanations")])
    call_command("migrate", verbosity=0)
    assert list(Submission.objects.order_by("pk").values_list("flag_scope", flat=True)) == [
        "recording",
        "",
        "remaining",
    ]
    assert sorted((row["flag_scope"], row["relevance"]) for row in exported(study)) == [
        ("", "5"),
        *[("recording", "")] * 3,
        *[("remaining", "")] * 2,
    ]
    choices = sign_in(raters[0]).get(f"{second.get_absolute_url()}2/").context["flag_choices"]
    assert [choice.value for choice in choices if choice.selected] == ["remaining"]
