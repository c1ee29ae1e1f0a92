import re

import pytest

from reviewapp.models import Assignment, Draft, Job, Rating, Revision, Submission
from reviewapp.studies.services import studies


@pytest.fixture
def case(study):
    return Assignment.objects.first()


def get_current_scores():
    ratings = Rating.objects.filter(submission__in=Submission.objects.filter_newest()).order_by(
        "arm", "criterion"
    )
    return "".join(str(rating.score) for rating in ratings)


@pytest.mark.slow
def test_home_opens_the_next_case(case, sign_in, post_answers):
    first, *middle, last = case.rater.assignments.all()
    assert sign_in(case.rater).get("/").url == first.get_absolute_url()
    assert [post_answers(assignment).json()["next"] for assignment in middle][-1] == str(last.public_id)
    assert post_answers(last).json()["next"] == str(first.public_id)
    done = post_answers(first).json()
    assert (done["next"], done["finished"], done["total"]) == (None, 6, 6)
    assert sign_in(case.rater).get("/").url == "/review/"


@pytest.mark.slow
def test_repeated_submission_is_stored_once(case, post_answers):
    replies = [post_answers(case, sequence=number) for number in (1, 1, 2)]
    assert [reply.json()["submitted"] for reply in replies] == [True] * 3
    assert Submission.objects.count() == 1


def test_amendment_is_appended(case, post_answers):
    post_answers(case, "5432")
    post_answers(case, "1111", action="draft")
    assert get_current_scores() == "5432"
    post_answers(case, "1111")
    assert (get_current_scores(), Submission.objects.count()) == ("1111", 2)


def test_outdated_draft_is_ignored(case, post_answers):
    post_answers(case, "5432", sequence=2)
    post_answers(case, "1", action="draft", sequence=1)
    assert (Draft.objects.get().submitted, len(Draft.objects.get().fields)) == (True, 4)


def test_second_tab_needs_the_version(case, post_answers):
    version = post_answers(case, "5", action="draft").json()["version"]
    conflict = post_answers(case, "1111", tab="othertab")
    assert (conflict.status_code, conflict.json()["version"], Submission.objects.count()) == (409, version, 0)
    assert post_answers(case, "1111", tab="othertab", base=version).status_code == 200
    assert post_answers(case, "55", action="draft", base=version).status_code == 409


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "field"),
    [
        ({"scores": "543"}, "score-2-faithfulness"),
        ({"revision_1": " \n\u3000"}, "revision-1"),
        ({"flagged": "on", "reason": " "}, "reason"),
        ({"scores": "5436"}, None),
        ({"revision_1": "长" * 20_001}, None),
        ({"revision_1": "a\0b"}, None),
        ({"seconds": "nan"}, None),
    ],
)
def test_invalid_answer_is_rejected(case, post_answers, form, field):
    reply = post_answers(case, **form)
    assert (reply.status_code, reply.json()["field"], Submission.objects.count()) == (422, field, 0)


def test_revisions_share_one_job(study, post_answers):
    untouched, *revised = Assignment.objects.all()[:3]
    original = untouched.case.recording.explanations.get(source__name="teacher").text
    post_answers(untouched, revision_1=f"{original}\r\n")
    assert not Job.objects.filter(kind="score").exists()
    for assignment in revised:
        post_answers(assignment, revision_1="第一行\r\n第二行 ", revision_2="not revisable")
    assert list(Revision.objects.values_list("arm__position", "text")) == [(1, "第一行\n第二行 ")] * 2
    assert Job.objects.filter(kind="score").count() == 1


def test_flag_replaces_scores(case, post_answers):
    post_answers(case)
    post_answers(case, flagged="on", reason="只有噪声")
    assert (get_current_scores(), Submission.objects.filter_newest().get().flag) == ("", "只有噪声")


def test_tracked_changes_are_escaped(case, post_answers, sign_in):
    original = case.case.recording.explanations.get(source__name="teacher").text
    changes = post_answers(case, action="draft", revision_1="无" + original + "</textarea><b>").json()[
        "changes"
    ]
    assert re.findall(r"<(ins|del)>(.*?)</", changes["revision-1"]) == [
        ("ins", "无"),
        ("ins", "&lt;/textarea&gt;&lt;b&gt;"),
    ]
    assert f'<span data-offset="0">{original}</span>' in changes["revision-1"]
    assert "</textarea><b>" not in sign_in(case.rater).get(case.get_absolute_url()).text


def test_closed_study_keeps_drafts(study, case, post_answers):
    post_answers(case, "54", action="draft")
    studies.close_study(study=study, actor=None)
    assert "closed" in post_answers(case).json()["error"]
    studies.open_study(study=study, actor=None)
    assert list(Draft.objects.get().fields.values()) == ["5", "4"]


def test_audio_supports_ranges(case, sign_in):
    reply = sign_in(case.rater).get(case.get_absolute_url() + "audio", headers={"Range": "bytes=4-13"})
    assert (reply.status_code, reply.getvalue()) == (206, case.case.recording.playback.read_bytes()[4:14])
