"""Three sources: the teacher saw the true label, and two models did not."""

import re
from collections import Counter

import pytest
from django.core.management import CommandError, call_command

from modeling.errors import UserFacingError
from reviewapp.accounts.services.users import create_user
from reviewapp.models import Assignment, AuditEvent, Recording, Source, Submission
from reviewapp.studies.services import assignments, practice, studies
from tests.reviewapp.studies.review.helpers import get_assignments, submit_blind_steps

LOCKED = "找词困难明显"
TEXTS = {LOCKED: "teacher", "语句较短": "model", "另一种说法": "rival"}


def identify_source(page):
    [source] = {name for text, name in TEXTS.items() if text in page}
    return source


def test_label_source_is_held_back(blinded, raters, post_answers, sign_in):
    blinded(overlap=100)
    (first, second), client = get_assignments(raters[0]), sign_in(raters[0])
    late = first.get_absolute_url() + "3/"
    submit_blind_steps(post_answers, first)
    post_answers(second, "54", step=1)
    assert post_answers(first, "11", step=1).json()["submitted"]
    assert {client.get(late).status_code, post_answers(first, step=3).status_code} == {404}
    assert LOCKED not in client.get(second.get_absolute_url() + "2/following").text

    assert LOCKED in post_answers(second, "54", step=2).json()["form"]
    assert LOCKED in client.get(late).text
    count = Submission.objects.count()
    assert post_answers(second, "54", step=2).status_code == 200  # a resend after a lost reply
    for change in ({"scores": "22"}, {"flagged": "on", "reason": "x"}, {"scores": "2", "action": "draft"}):
        assert "final" in post_answers(first, step=1, **change).json()["error"]
    assert Submission.objects.count() == count
    for other in (get_assignments(raters[0], 1)[0], get_assignments(raters[1])[0]):
        assert sign_in(other.rater).get(other.get_absolute_url() + "3/").status_code == 404


def test_finality_notice_in_any_order(blinded, raters, post_answers, sign_in):
    blinded(overlap=100)
    (first, second), client = get_assignments(raters[0]), sign_in(raters[0])
    submit_blind_steps(post_answers, second)
    pages = [client.get(f"{first.get_absolute_url()}{step}/") for step in (1, 2)]
    assert [page.context["review_page"].finality for page in pages] == ["flag", "scores flag"]


@pytest.mark.slow
def test_scores_follow_balanced_order(blinded, raters, sign_in, post_answers, exported):
    study, score_of = blinded(people=4), {"teacher": "5", "model": "3", "rival": "1"}
    for rater in raters:
        client = sign_in(rater)
        while (page := client.get("/", follow=True)).request["PATH_INFO"] != "/review/":
            case, step = re.search(r'data-id="(.+?)/(\d)"', page.text).groups()
            post_answers(
                Assignment.objects.get(public_id=case),
                score_of[identify_source(page.text)] * 2,
                step=step,
                client=client,
            )
    rows = exported(study)
    assert len(rows) == 24 and all(row["relevance"] == score_of[row["source"]] for row in rows)
    assert {row["position"] for row in rows if row["source"] == "teacher"} == {"3"}
    first = Counter((row["rater"], row["task"], row["source"]) for row in rows if row["position"] == "1")
    assert (len(first), set(first.values())) == (8, {1})


def test_steps_are_submitted_in_order(blinded, post_answers, sign_in, admin):
    study, case = blinded(), Assignment.objects.first()
    assert "earlier" in post_answers(case, step=2).json()["error"]
    post_answers(case, step=1)
    assert sign_in(case.rater).get(case.get_absolute_url()).url == case.get_absolute_url() + "2/"
    assert {row["finished"] for row in admin.get(f"/api/studies/{study.pk}/progress/").json()["raters"]} == {
        0
    }


def test_flags_exclude_their_scope(blinded, raters, post_answers, sign_in, exported):
    study = blinded(overlap=100)
    noisy, clear = get_assignments(raters[0])
    submit_blind_steps(post_answers, noisy)
    post_answers(noisy, step=1, flagged="on", reason="噪声")
    submit_blind_steps(post_answers, clear)
    assert sign_in(raters[0]).get(noisy.get_absolute_url() + "3/").status_code == 404
    assert "final" in post_answers(noisy, step=1).json()["error"]
    post_answers(clear, step=3, flagged="on", flag_scope="explanation-1", reason="乱码")
    found = Counter((row["flag"], row["relevance"]) for row in exported(study))
    assert found == {("噪声", ""): 3, ("乱码", ""): 1, ("", "5"): 2}
    assert raters[0].assignments.filter_unfinished().count() == 2


def test_reassignment_unlocks_nothing(blinded, raters, post_answers, sign_in, exported):
    study, (from_rater, colleague) = blinded(overlap=100), raters
    with pytest.raises(UserFacingError, match="have them already"):
        assignments.reassign_unfinished_cases(
            study=study, from_rater=from_rater, raters=[colleague], actor=None
        )
    scored, untouched = get_assignments(from_rater)
    submit_blind_steps(post_answers, scored)
    new_rater = create_user(username="zhao", role="rater", password="x", actor=None)
    Assignment.objects.create(case=scored.case, rater=new_rater)
    assert assignments.reassign_unfinished_cases(
        study=study, from_rater=from_rater, raters=[colleague, new_rater], actor=None
    ) == (
        3,
        1,
    )
    client = sign_in(from_rater)
    for url in (
        scored.get_absolute_url() + "3/",
        untouched.get_absolute_url(),
        untouched.get_absolute_url() + "audio",
    ):
        assert client.get(url).status_code == 404
    assert (new_rater.assignments.count(), len(exported(study))) == (4, 2)

    assert assignments.reassign_unfinished_cases(
        study=study, from_rater=new_rater, raters=[from_rater], actor=None
    ) == (
        3,
        1,
    )
    assert LOCKED in submit_blind_steps(post_answers, untouched)["form"]


def test_reassignment_respects_label(blinded, raters, post_answers):
    study = blinded(people=1)
    submit_blind_steps(post_answers, *get_assignments(raters[1]))
    with pytest.raises(UserFacingError, match="seen the label"):
        assignments.reassign_unfinished_cases(
            study=study, from_rater=raters[0], raters=[raters[1]], actor=None
        )


def test_closing_unlocks_nothing(blinded, sign_in):
    studies.close_study(study=blinded(), actor=None)
    case = Assignment.objects.first()
    assert sign_in(case.rater).get(case.get_absolute_url() + "3/").status_code == 404


def add_practice(admin, study, code, **options):
    references = [
        {"source": source, "criterion": key, "score": 2, "feedback": f"评语{len(source)}"}
        for source in TEXTS.values()
        for key in ("relevance", "faithfulness")
    ]
    case = {"corpus": "clinic", "recording_id": code, "references": references} | options
    return admin.post(f"/api/studies/{study.pk}/practice/", case, content_type="application/json")


def test_practice_comes_first(blinded, admin, raters, sign_in, post_answers, exported):
    study = blinded(opened=False)
    assert add_practice(admin, study, "AD/secretfile-2-PR").status_code == 204
    studies.open_study(study=study, actor=None)
    client, [case] = sign_in(raters[0]), get_assignments(raters[0], 2)
    real = raters[0].assignments.filter_counted().first().get_absolute_url()
    assert (client.get("/").url, client.get(real).status_code) == (case.get_absolute_url() + "1/", 404)
    assert "评语" not in client.get(case.get_absolute_url()).text
    feedback = post_answers(case, "55", step=1).json()["form"]
    assert "评语5" in feedback and "评语7" not in feedback
    assert "final" in post_answers(case, "22", step=1).json()["error"]
    post_answers(case, step=2)
    post_answers(case, step=3, revision_1="练习时改的")
    assert (client.get(real).status_code, exported(study)) == (200, [])
    assert "练习时改的" not in admin.get(f"/studies/{study.pk}/revisions/").text
    with pytest.raises(UserFacingError, match="once the study has opened"):
        practice.remove_practice_case(study=study, recording=case.case.recording, actor=None)


def test_practice_participant_is_exclusive(blinded, admin):
    study, code = blinded(opened=False), "HC/secretfile-0-PR"
    assert "has 2 cases" in add_practice(admin, study, code).json()["detail"]
    assert add_practice(admin, study, code, references=[], take_out_of_study=True).status_code == 400
    assert add_practice(admin, study, code, take_out_of_study=True).status_code == 204
    rated = Assignment.objects.filter_counted().values_list(
        "case__recording__visit__participant__code", "rater"
    )
    assert (len(set(rated)), {code for code, _rater in rated}) == (2, {"SECRET001"})
    assert Assignment.objects.filter(case__recording=Recording.objects.get(code=code)).count() == 2


def test_practice_skips_removed_rater(blinded, admin, raters):
    study, (from_rater, to_rater) = blinded(opened=False), raters
    add_practice(admin, study, "AD/secretfile-2-PR")
    assignments.reassign_unfinished_cases(study=study, from_rater=from_rater, raters=[to_rater], actor=None)
    assert not from_rater.assignments.exists()
    assert add_practice(admin, study, "HC/secretfile-0-PR", take_out_of_study=True).status_code == 204
    assert not from_rater.assignments.exists()


def test_preview_matches_rater_page(blinded, admin, raters, sign_in):
    def fetch_form(page):
        return re.sub(
            r' data-(recording-url|preview)="[^"]*"|src="[^"]*audio"', "", page.text.split('class="case"')[1]
        )

    study = blinded(opened=False, quote_links=True)
    preview = admin.get(f"/studies/{study.pk}/preview/{raters[0].pk}/")
    studies.open_study(study=study, actor=None)
    assert "段话" in preview.text and fetch_form(preview) == fetch_form(
        sign_in(raters[0]).get("/", follow=True)
    )


def test_saw_label_is_audited_and_frozen(blinded, admin):
    study, model = blinded(opened=False), Source.objects.get(name="model")
    assert (
        admin.post("/sources/saw-label/", {f"saw-{model.pk}": "yes", "next": "//elsewhere"}).url
        == "/sources/"
    )
    assert Source.objects.get(name="model").saw_label
    call_command("set_saw_label", "model", "no")
    assert AuditEvent.objects.filter(action="source.saw_label_set", subject=f"source:{model.pk}").count() == 3
    studies.open_study(study=study, actor=None)
    with pytest.raises(CommandError, match="blinded study"):
        call_command("set_saw_label", "teacher", "no")
    reply = admin.post(
        f"/api/sources/{model.pk}/saw_label/", {"saw_label": True}, content_type="application/json"
    )
    assert (reply.status_code, Source.objects.filter(saw_label=True).count()) == (400, 1)


@pytest.mark.slow
def test_methods_state_blinding_gaps(blinded, create_pilot_study, admin, post_answers):
    def fetch_methods(study):
        post_answers(Assignment.objects.filter(case__study=study).first(), step=1)
        return admin.get(f"/api/studies/{study.pk}/methods/").json()

    three = fetch_methods(blinded())
    assert "their style may have: model, rival." in three["en"] and "：model、rival。" in three["zh-hans"]
    assert "stated category): teacher." in three["en"] and "another study" not in three["en"]
    assert "Raters (n = 1) scored the explanations of 1 recordings" in three["en"]
    corpus = Recording.objects.first().corpus
    two = fetch_methods(create_pilot_study(corpus, "two", blinded=True))["en"]
    assert "counterbalanced" not in two and "stated category): teacher, model." in two
    assert "In 4 assignments the rater was also assigned" in two
    assert (
        "named in the text: model."
        in fetch_methods(create_pilot_study(corpus, "Our Model", blinded=True))["en"]
    )
    paper = fetch_methods(create_pilot_study(corpus, "paper"))["en"]
    assert "not blind to them" in paper and "one at a time" not in paper
