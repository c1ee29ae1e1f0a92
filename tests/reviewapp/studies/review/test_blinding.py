import io
import re

import pytest
from django.test import Client
from PIL import Image

from reviewapp.corpora.services import speech_tasks
from reviewapp.models import Assignment, Explanation, SpeechTask, Visit
from tests.files import build_corpus_rows, read_csv
from tests.routes import build_route_urls

PUBLIC = {"/healthz", "/language/", "/login/"}
ANY_ACCOUNT = PUBLIC | {"/", "/password/", "/review/"}


def serialize_response(response):
    return f"{response.headers}".encode() + response.getvalue()


@pytest.fixture
def case(import_rows, create_pilot_study, post_answers):
    picture = io.BytesIO()
    Image.new("RGB", (8, 8)).save(picture, "PNG")
    speech_tasks.save_task(task=SpeechTask.objects.get(code="CTD"), picture=picture, actor=None)
    rows = build_corpus_rows(people=1, tasks=("CTD", "PR")) + build_corpus_rows(
        people=2, tasks=["PR"], first=1
    )
    create_pilot_study(import_rows(rows, "secretcorpus"))
    assignment = Assignment.objects.get(case__recording__task__code="CTD")
    variable = assignment.case.recording.corpus.variables.create(name="SECRET name", kind="category")
    for visit in Visit.objects.all():
        variable.values.create(visit=visit, text="SECRET value")
    post_answers(
        Assignment.objects.exclude(rater=assignment.rater).first(), revision_1="SECRET answer of a colleague"
    )
    return assignment


@pytest.mark.slow
def test_routes_leak_nothing(case, raters, sign_in):
    values = {
        "case": case.public_id,
        "public_id": case.case.recording.public_id,
        "digest": case.case.picture.removesuffix(".webp"),
        "extension": "csv",
    }
    urls = build_route_urls(**values)
    assert len(urls) > 60
    own = {url for url in urls if str(case.public_id) in url or values["digest"] in url}
    colleague = next(rater for rater in raters if rater != case.rater)
    visitors = [
        (Client(), PUBLIC),
        (sign_in(case.rater), ANY_ACCOUNT | own),
        (sign_in(colleague), ANY_ACCOUNT),
    ]
    for client, allowed in visitors:
        reached = set()
        for url in urls:
            for response in (client.get(url), client.post(url)):
                is_login_redirect = response.get("Location", "").startswith("/login/")
                if response.status_code not in (401, 403, 404, 405) and not is_login_redirect:
                    reached.add(url)
                for secret in (
                    b"SECRET",
                    b"secretfile",
                    b"23.75",
                    b"secretcorpus",
                    values["public_id"].hex[:8].encode(),
                ):
                    # An error response may repeat the requested URL.
                    assert secret in url.encode() or secret not in serialize_response(response), (url, secret)
        assert reached == allowed


def test_responses_ignore_the_label(case, sign_in):
    client, url = sign_in(case.rater), case.get_absolute_url()

    def fetch_responses():
        pages = (client.get(path) for path in (url, url + "following", url + "audio", "/review/"))
        return [
            re.sub(rb'csrf\w*token(" value="|=)\w+|expires=[^;]+', b"", serialize_response(page))
            for page in pages
        ]

    before = fetch_responses()
    Visit.objects.update(label="AD", diagnosis="AD", moca=3, hkbc=4, mmse=5, age=99)
    Explanation.objects.update(trained_on=True)
    case.case.recording.playback.touch()
    assert fetch_responses() == before


def test_draft_study_is_hidden(corpus, create_pilot_study, sign_in):
    create_pilot_study(corpus, opened=False)
    case = Assignment.objects.first()
    client = sign_in(case.rater)
    assert [client.get(case.get_absolute_url() + part).status_code for part in ("", "audio")] == [404, 404]
    assert "pilot" not in client.get("/review/").text


@pytest.mark.parametrize("blinded", [False, True])
def test_category_is_read_from_the_text(corpus, create_pilot_study, sign_in, post_answers, admin, blinded):
    Explanation.objects.update(prediction="", text="语速偏慢。结论：轻度认知障碍。")
    Visit.objects.update(label="AD")
    study = create_pilot_study(corpus, blinded=blinded)
    assignment = Assignment.objects.first()
    page = sign_in(assignment.rater).get(assignment.get_absolute_url()).text
    assert (page.count("(MCI)</b>"), "(AD)" in page) == (1 if blinded else 2, False)
    post_answers(assignment)
    rows = read_csv(admin.get(f"/studies/{study.pk}/ratings.csv").getvalue())
    assert {(row["prediction"], row["correct"]) for row in rows} == {("", "")}
