import pytest
from django.core.management import call_command

from reviewapp.models import (
    Assignment,
    AuditEvent,
    Explanation,
    Job,
    Permission,
    TextScore,
    Visit,
)
from tests.fake_service import KEY, RESPONDING_MODEL, Response, make_completion
from tests.files import build_corpus_rows

BASIC_COLUMNS = ("participant_id", "audio", "task", "label", "split")


@pytest.fixture
def unexplained_corpus(import_rows):
    return import_rows(
        [{key: row[key] for key in BASIC_COLUMNS} for row in build_corpus_rows(people=3, tasks=["PR"])]
    )


@pytest.fixture
def allowed_corpus(unexplained_corpus, service):
    call_command("allow_sending", "--corpus", "clinic", "--host", service.host)
    return unexplained_corpus


def test_sending_requires_permission(
    unexplained_corpus, import_rows, service, run_command, admin, monkeypatch
):
    import_rows(build_corpus_rows(people=1), "other")
    page = f"/corpora/{unexplained_corpus.pk}/permissions/"
    assert service.host in admin.get(page).text and "consent" in admin.get(page).text
    admin.post(page, {"allow": service.host})
    assert "no admin has allowed" in run_command("teach", "--corpus", "clinic")["error_message"]
    admin.post(page, {"allow": service.host, "confirmed": "on"})
    assert (
        "no admin has allowed"
        in run_command("teach", "--corpus", "other", "--source", "new")["error_message"]
    )
    with monkeypatch.context() as patch:
        patch.setenv("COGREVIEW_LLM_BASE_URL", service.url.replace("127.0.0.1", "localhost"))
        assert (
            "no admin has allowed"
            in run_command("teach", "--corpus", "clinic", "--source", "new")["error_message"]
        )
    assert service.requests == []
    assert run_command("teach", "--corpus", "clinic", "--source", "new")["done"] == 3
    assert (
        AuditEvent.objects.filter(actor="boss", action="corpus.sending_allowed", detail=service.host).count()
        == 1
    )


def test_revocation_stops_job(allowed_corpus, service, run_command):
    service.script(lambda request: Permission.objects.all().delete() and None)
    assert "no admin has allowed" in run_command("teach", "--corpus", "clinic")["error_message"]
    assert len(service.requests) == 1


def test_both_stages_are_stored(allowed_corpus, service, run_command, admin):
    assert run_command("teach", "--corpus", "clinic")["failed"] == 0
    assert [len(request.audio) for request in service.requests] == [1, 1, 1, 0, 0, 0]
    assert not any(b"secretfile" in request.raw or b"SECRET" in request.raw for request in service.requests)
    explanation = Explanation.objects.get(
        source__name="teacher", source__saw_label=True, recording__visit__label="MCI"
    )
    assert (explanation.prediction, explanation.text, explanation.analysis.model) == (
        "MCI",
        explanation.distillation.text,
        RESPONDING_MODEL,
    )
    assert explanation.analysis.text.startswith("详细分析") and explanation.analysis.prompt_tokens > 0
    assert (
        explanation.analysis.prompt_version
        in admin.get(f"/recordings/{explanation.recording.public_id}/").text
    )


def test_retry_uses_cached_responses(allowed_corpus, service, run_command, admin):
    service.script("filtered", None, None, "cut")
    first = run_command("teach", "--corpus", "clinic")
    assert (first["done"], first["failed"], Explanation.objects.count()) == (1, 2, 1)
    assert ["withheld" in first["failures"][0]["reason"], "cut off" in first["failures"][1]["reason"]] == [
        True,
        True,
    ]
    assert "Calls to make: 3," in admin.get(f"/corpora/{allowed_corpus.pk}/teach/").text
    service.requests.clear()
    assert (run_command("teach", "--corpus", "clinic")["done"], len(service.requests)) == (2, 3)


def test_invalid_key_stops_job(allowed_corpus, service, run_command, admin, run_queued_jobs):
    service.always = Response(401, {"error": {"message": f"Incorrect API key provided: {KEY}"}})
    assert "key" in run_command("teach", "--corpus", "clinic")["error_message"]
    assert len(service.requests) == 1
    admin.post("/services/audio/check/")
    assert run_queued_jobs().state == "failed"
    pages = ["/services/", "/jobs/", "/api/jobs/", f"/corpora/{allowed_corpus.pk}/teach/"]
    assert not any(
        KEY in text for text in [*(admin.get(url).text for url in pages), str(list(Job.objects.values()))]
    )


def test_trial_uses_prompt_override(allowed_corpus, service, admin, run_queued_jobs, run_command):
    assert "lacks the placeholders" in admin.post("/prompts/zh.analysis/", {"text": "no placeholders"}).text
    admin.post("/prompts/zh.signs/", {"text": "本院关注的表现"})
    admin.post(
        f"/corpora/{allowed_corpus.pk}/teach/",
        {"source_name": "teacher", "recording": "HC/secretfile-0-PR", "trial": ""},
    )
    assert "详细分析" in admin.get(run_queued_jobs().get_absolute_url()).text
    assert ("本院关注的表现" in service.requests[0].text, Explanation.objects.count()) == (True, 0)
    run_command("teach", "--corpus", "clinic")
    assert len(service.requests) == 6
    admin.post("/prompts/zh.signs/", {"restore": ""})
    assert "本院关注的表现" not in admin.get("/prompts/zh.signs/").text


@pytest.mark.slow
def test_service_keywords_are_cached(study, service, admin, post_answers, run_queued_jobs):
    for case in Assignment.objects.filter(case__recording__visit__label="HC"):
        post_answers(case, revision_1="找词困难，语速缓慢")
    assert "no admin has allowed" in admin.post(f"/studies/{study.pk}/extractor/", {"remote": ""}).text
    call_command("allow_sending", "--corpus", "clinic", "--host", service.host)
    assert "Calls to make: 2," in admin.get(f"/studies/{study.pk}/extractor/").text
    for choice in ({"remote": ""}, {}, {"remote": ""}):
        admin.post(f"/studies/{study.pk}/extractor/", choice)
        assert run_queued_jobs().state == "done"
    assert (len(service.requests), set(TextScore.objects.values_list("extractor", "hit_rate"))) == (
        2,
        {("fake-model", 0.5)},
    )
    assert "fake-model" in admin.get(f"/studies/{study.pk}/results/").text


@pytest.mark.slow
def test_category_extractor_is_named(import_rows, service, run_command, tiny_options):
    import_rows(build_corpus_rows(split="train") + build_corpus_rows(people=1, first=6))
    train = (
        "train",
        "--corpus",
        "clinic:PR",
        "--objective",
        "generation",
        "--targets",
        "teacher",
        "--epochs",
        1,
        *tiny_options,
    )
    assert (run_command(*train)["test"]["readers"], service.requests) == (["local"], [])
    call_command("allow_sending", "--corpus", "clinic", "--host", service.host)
    service.always = make_completion("HC")
    test = run_command(*train)["test"]
    assert (test["readers"], test["accuracy"], test["auroc"]) == ([RESPONDING_MODEL], 1, None)


def test_repeated_start_is_one_job(allowed_corpus, service, run_command):
    service.always = "filtered"
    queued = run_command("teach", "--corpus", "clinic", "--queue")["job"]
    result = run_command("teach", "--corpus", "clinic")
    assert (result["job"], result["failed"], "Every recording failed" in result["error_message"]) == (
        queued,
        3,
        True,
    )


def test_outdated_target_is_rejected(import_rows, service, run_command, tiny_options):
    import_rows(
        [{key: row[key] for key in BASIC_COLUMNS} for row in build_corpus_rows(tasks=["PR"], split="train")]
    )
    call_command("allow_sending", "--corpus", "clinic", "--host", service.host)
    run_command("teach", "--corpus", "clinic")
    Visit.objects.filter(participant__code="SECRET000").update(label="AD")
    assert (
        "has since changed: HC/secretfile-0-PR"
        in run_command("train", "--corpus", "clinic", *tiny_options)["error_message"]
    )
