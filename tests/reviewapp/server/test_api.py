import io

from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from reviewapp.models import Assignment
from tests.files import build_corpus_rows, read_csv, write_manifest


def test_study_from_import_to_export(admin, raters, run_queued_jobs, post_answers, tmp_path):
    def post(url, data=None):
        return admin.post(url, data or {}, content_type="application/json")

    write_manifest(tmp_path, build_corpus_rows(people=2))
    files = [SimpleUploadedFile(path.name, path.read_bytes()) for path in tmp_path.rglob("*.*")]
    job = admin.post("/api/corpora/", {"name": "c", "files": files}).json()
    assert post(f"/api/jobs/{job['id']}/cancel/").json()["state"] == "cancelled"
    assert post(f"/api/jobs/{job['id']}/retry/").json()["state"] == "queued"
    run_queued_jobs()
    corpus = admin.get(f"/api/jobs/{job['id']}/").json()["result"]["corpus"]
    assert admin.get(f"/api/corpora/{corpus}/recordings/").json()["results"][0]["label"] == "HC"
    assert admin.get("/api/explanations/?source=model&corpus=c").json()["count"] == 4

    plan = {
        "name": "by script",
        "splits": [{"corpus": "c", "split": "test"}],
        "arms": [{"source": "teacher", "revisable": True}, {"source": "model"}],
    }
    response = post("/api/studies/", plan | {"raters": ["boss"]})
    assert (response.status_code, "cannot rate" in response.json()["detail"]) == (400, True)
    study = f"/api/studies/{post('/api/studies/', plan | {'raters': ['li', 'wang']}).json()['id']}/"
    assert post(study + "open/").json()["state"] == "open"
    post_answers(Assignment.objects.filter(rater__username="li").first())
    assert post(study + "move/", {"leaver": "li", "raters": ["wang"]}).json() == {"moved": 1, "stayed": 0}
    assert [(row["finished"], row["cases"]) for row in admin.get(study + "progress/").json()["raters"]] == [
        (1, 1),
        (0, 3),
    ]
    assert [row["relevance"] for row in admin.get(study + "ratings/").json()["results"]] == [5, 3]
    assert [row["faithfulness"] for row in read_csv(admin.get(study + "export/csv/").getvalue())] == [
        "4",
        "2",
    ]
    assert post(study + "close/").json()["state"] == "closed"


def test_schema_is_valid_and_served_locally(admin):
    call_command("spectacular", "--validate", "--fail-on-warn", stdout=io.StringIO())
    assert "/api/studies/{id}/ratings/" in admin.get("/api/schema/").json()["paths"]
    assert "//" not in admin.get("/api/docs/").text
