"""The current code opens the data directory and the backup that release 0.1.0 wrote. See SOURCE.md."""

import io
import json
import re
import tarfile
import zipfile
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest

from modeling.metrics.hit_rate import LOCAL_EXTRACTOR_NAME, compute_hit_rate, extract_keywords
from tests.fake_service import FakeService
from tests.files import read_csv
from tests.server import Server
from tests.services import PostgreSQL, wait_until

pytestmark = pytest.mark.slow

ARCHIVE = Path(__file__).with_name("0.1.0.tar.xz")
with tarfile.open(ARCHIVE) as _archive:
    RELEASE = json.load(_archive.extractfile("expected.json"))

# Study 3's keywords depend on the lexicon's version; `test_hit_rate_is_current` checks them.
LEXICON_DEPENDENT_KEYS = re.compile(r"^/api/studies/3/.*(hit_rate|keywords)")
SCHEMA_PROSE_KEYS = {"description", "title", "summary"}


def find_differences(expected, actual, path=""):
    """Yield each value of `expected` that `actual` lacks. `actual` may have additional keys."""
    if LEXICON_DEPENDENT_KEYS.search(path):
        return
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            yield from find_differences(value, actual.get(key, "<missing>"), f"{path}/{key}")
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from find_differences(*pair, f"{path}/{index}")
    elif (expected, actual) == ("lexicon-1", LOCAL_EXTRACTOR_NAME):
        return
    elif actual != (pytest.approx(expected) if isinstance(expected, float) else expected):
        yield f"{path}: expected {expected!r}, got {actual!r}"


def parse_body(url, text):
    if "csv" in url:
        return read_csv(text.encode())
    if "jsonl" in url:
        return [json.loads(line) for line in text.splitlines()]
    return json.loads(text)


def list_schema_entries(node, path=""):
    """Flatten an OpenAPI schema to one string per value, ignoring prose and the order of lists."""
    if isinstance(node, dict):
        for key, value in node.items():
            if not (key in SCHEMA_PROSE_KEYS and isinstance(value, str)):
                yield from list_schema_entries(value, f"{path} {key}")
    elif isinstance(node, list):
        for item in node:
            yield from list_schema_entries(
                item, f"{path} {item.get('name', '') if isinstance(item, dict) else ''}"
            )
    else:
        yield f"{path} = {node}"


def create_server(directory, **variables):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(directory)
    defaults = {"DATABASE_URL": "", "LANGUAGE": "en", "MODELS_DIR": str(directory / "models")}
    server = Server(directory, **{f"COGREVIEW_{name}": value for name, value in defaults.items()} | variables)
    server.options = ["--no-workers"]
    return server


def create_client(server, **options):
    return httpx2.Client(base_url=server.url, timeout=60, trust_env=False, **options)


@pytest.fixture(scope="module", params=["directory", "backup", "backup-postgresql"])
def server(request, tmp_path_factory):
    server = create_server(directory := tmp_path_factory.mktemp("upgrade"))
    with ExitStack() as stack:
        if request.param == "backup-postgresql":
            server.environment["COGREVIEW_DATABASE_URL"] = stack.enter_context(PostgreSQL("-c fsync=off")).url
        if request.param != "directory":
            (directory / "data").rename(directory / "released-data")
            server.run_command("restore", directory / "backup.tar")
        yield stack.enter_context(server)


@pytest.fixture(scope="module")
def admin(server):
    client = server.create_client("admin")
    yield client
    client.close()


def test_responses_are_unchanged(admin):
    differences = []
    for url, expected in RELEASE["responses"].items():
        actual = parse_body(url, admin.get(url).raise_for_status().content.decode("utf-8-sig"))
        expected = parse_body(url, expected) if isinstance(expected, str) else expected
        differences += find_differences(expected, actual, url)
    assert not differences, "\n".join(differences)


def test_hit_rate_is_current(admin):
    """The stored value equals what the current lexicon gives for the same texts."""
    [row] = [row for row in read_csv(admin.get("/api/studies/3/export/csv/").content) if row["revision"]]
    assert float(row["hit_rate"]) == compute_hit_rate(
        extract_keywords(row["original"]), extract_keywords(row["revision"])
    )


def test_weights_are_unchanged(admin):
    download = zipfile.ZipFile(io.BytesIO(admin.get("/api/runs/1/download/").content))
    [name] = [name for name in download.namelist() if name.endswith("weights.safetensors")]
    with tarfile.open(ARCHIVE) as archive:
        assert download.read(name) == archive.extractfile("data/runs/1/weights.safetensors").read()


def test_jobs_are_displayed_and_have_foreign_keys(server, admin):
    columns = "id, CAST(arguments AS text), corpus_id, study_id, recording_id, target_corpus_id"
    rows = server.run_query(f"SELECT {columns} FROM reviewapp_job")
    assert len(rows) > 6
    for job_id, arguments, *references in rows:
        assert references == list(map(json.loads(arguments).get, ("corpus", "study", "recording", "name")))
        assert admin.get(f"/jobs/{job_id}/").status_code == 200


def test_draft_is_shown(server):
    client = server.create_client("li")
    assert "尚未提交的修订。" in client.get(RELEASE["draft_url"]).text
    assert client.get(RELEASE["draft_url"] + "audio").status_code == 200
    client.close()


# The schema's integer bounds depend on the database, and the released schema is SQLite's.
@pytest.mark.parametrize("server", ["directory"], indirect=True)
def test_schema_is_a_superset(admin):
    actual = set(list_schema_entries(admin.get("/api/schema/").json()))
    assert sorted(set(list_schema_entries(RELEASE["schema"])) - actual) == []


def test_credentials_and_queued_jobs(tmp_path):
    with FakeService() as service:
        variables = service.environment("COGREVIEW_LLM") | service.environment("COGREVIEW_ASR")
        with (
            create_server(tmp_path, **variables) as server,
            create_client(server, headers={"Authorization": f"Token {RELEASE['token']}"}) as api,
            create_client(server, cookies={"sessionid": RELEASE["session"]}) as rater,
        ):
            server.run_query("UPDATE django_session SET expire_date = '2999-01-01 00:00:00'")
            assert rater.get(RELEASE["draft_url"]).status_code == 200

            def list_jobs(*states):
                return [job for job in api.get("/api/jobs/").json()["results"] if job["state"] in states]

            assert len(list_jobs("queued")) == 6
            with server.start_worker("quick,long,screen"):
                wait_until(lambda: not list_jobs("queued", "running"), 300)
            assert list_jobs("failed") == []

            # The queued jobs repeat screening 1 and the source "generated", with the released weights.
            [expected] = RELEASE["responses"]["/api/screenings/1/"]["results"]
            [actual] = api.get("/api/screenings/2/").json()["results"]
            assert actual["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-4)
            assert (actual["label"], actual["explanation"]) == (expected["label"], expected["explanation"])
            explanations = api.get("/api/explanations/").json()["results"]
            released, repeated = (
                {
                    row["recording_id"]: (row["text"], row["prediction"])
                    for row in explanations
                    if row["source"] == name
                }
                for name in ("generated", "queued")
            )
            assert (len(repeated), repeated) == (6, released)
