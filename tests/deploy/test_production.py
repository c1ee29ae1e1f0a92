"""A SQLite site restored onto real PostgreSQL and Redis servers with two workers."""

import subprocess
import threading
import time

import psycopg
import pytest

from tests.files import build_corpus_rows, read_csv, write_manifest
from tests.server import Server, rate_next_case
from tests.services import PostgreSQL, Redis, wait_until

STUDY = {
    "name": "pilot",
    "splits": [{"corpus": "c", "split": "test"}],
    "arms": [{"source": "teacher", "revisable": True}, {"source": "model"}],
    "raters": ["rater"],
}
EXPORT_URLS = (
    *("/api/studies/1/export/csv/", "/api/studies/1/export/jsonl/", "/runs/1/predictions.csv"),
    *("/api/runs/1/", "/api/explanations/", "/api/corpora/1/recordings/"),
)


@pytest.fixture(scope="module")
def postgresql(deploy):
    with PostgreSQL() as server:
        with psycopg.connect(server.url, autocommit=True) as connection:
            for statement in (deploy / "database.sql").read_text().split(";"):
                connection.execute(statement)
            connection.execute("ALTER ROLE cogreview PASSWORD 'x'")
        yield server


@pytest.fixture(scope="module")
def redis():
    with Redis() as server:
        yield server


def take_snapshot(server):
    admin, data = server.create_client("admin"), server.directory / "data"
    files = [*data.glob("media/recordings/*/original"), *data.glob("media/**/*.flac"), *data.glob("runs/*/*")]
    responses = {url: admin.get(url).raise_for_status() for url in EXPORT_URLS}
    return {
        "manifest": server.run_command("export_corpus", "c"),
        **{
            url: response.json() if url.endswith("/") and "export" not in url else response.content
            for url, response in responses.items()
        },
        **{path.relative_to(data).as_posix(): path.read_bytes() for path in files},
    }


@pytest.fixture(scope="module")
def sqlite_backup(tmp_path_factory, tiny_models, postgresql, redis):
    directory = tmp_path_factory.mktemp("sqlite")
    server = Server(directory, COGREVIEW_DATABASE_URL="", OMP_NUM_THREADS="1")
    server.options = ["--no-workers"]
    with server:
        server.add_accounts()
        rows = build_corpus_rows(people=9, tasks=["PR"], split="train") + build_corpus_rows(
            tasks=["PR"], first=9
        )
        server.run_command("import_corpus", write_manifest(directory / "c", rows), "--name", "c")
        models = [f"--model={role}={path}" for role, path in tiny_models.items()]
        server.run_command("train", "--corpus", "c", "--objective", "classification", "--epochs", 1, *models)
        admin = server.create_client("admin")
        admin.post("/api/studies/", json=STUDY).raise_for_status()
        admin.post("/api/studies/1/open/").raise_for_status()
        rate_next_case(server.create_client("rater"))
        server.run_command("backup", directory / "site.tar")
        return directory / "site.tar", take_snapshot(server)


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgresql, redis, sqlite_backup):
    server = Server(
        tmp_path_factory.mktemp("production"),
        COGREVIEW_DATABASE_URL=f"postgresql://cogreview:x@127.0.0.1:{postgresql.port}/cogreview",
        COGREVIEW_BROKER_URL=redis.url,
        COGREVIEW_LANGUAGE="en",
        OMP_NUM_THREADS="1",
    )
    server.options = ["--no-workers"]
    server.run_command("restore", sqlite_backup[0])
    with server, server.start_worker("quick,long"), server.start_worker("quick,long"):
        server.restored_snapshot = take_snapshot(server)
        yield server
    assert not (server.directory / "data/db.sqlite3").exists()
    assert list((server.directory / "data/queue").iterdir()) == []


def wait_for_jobs(site):
    wait_until(
        lambda: not site.run_query("select 1 from reviewapp_job where state in ('queued', 'running')"), 400
    )
    assert site.run_query("select error from reviewapp_job where state != 'done'") == []


def test_restore_preserves_exports_and_files(site, sqlite_backup):
    assert "runs/1/weights.safetensors" in site.restored_snapshot
    assert site.restored_snapshot == sqlite_backup[1]


def test_worker_scores_revision(site):
    rate_next_case(site.create_client("rater"), **{"revision-1": "找词困难明显。"})
    wait_for_jobs(site)
    rows = read_csv(site.run_command("export_ratings", "pilot"))
    assert [0.5 < float(row["bertscore_f1"]) < 1 for row in rows if row["revised"] == "1"] == [True]


def test_experiment_survives_server_restarts(site, tiny_models, postgresql, redis):
    admin, rater = site.create_client("admin"), site.create_client("rater")
    plan = {"name": "e", "preset": "methods", "corpora": ["c"], "baselines": [], "seeds": [42, 1]}
    plan |= {"settings": {"epochs": 2, "objective": "classification"}, "models": {"compact": tiny_models}}
    experiment = admin.post("/api/experiments/", json=plan).raise_for_status().json()
    wait_until(
        lambda: (
            site.run_query("select count(*) from reviewapp_job where state = 'running' and stage != ''")
            == [(2,)]
        ),
        300,
    )

    postgresql.stop("immediate")
    redis.stop()
    time.sleep(2)
    redis.start()
    postgresql.start()
    assert {admin.get("/healthz").status_code for _ in range(20)} == {200}
    rate_next_case(rater)

    wait_for_jobs(site)
    assert site.run_query("select max(attempt) from reviewapp_job") == [(1,)]
    report = admin.get(f"/api/experiments/{experiment['id']}/report/").json()
    assert len(report["classification"]["rows"]) == 3
    assert site.run_query("select count(distinct name) from reviewapp_worker") == [(2,)]


def test_request_waits_for_database(site, postgresql):
    admin = site.create_client("admin")
    for _ in range(50):  # so that every thread of the server holds a connection
        admin.get("/healthz")
    postgresql.stop()
    (restart := threading.Timer(1, postgresql.start)).start()
    assert admin.get("/api/jobs/").status_code == 200
    restart.join()


def test_job_survives_broker_outage(site, redis):
    admin = site.create_client("admin")
    redis.stop()
    try:
        start_time = time.monotonic()
        admin.post("/api/corpora/", data={"name": "late"}, files=build_upload(site)).raise_for_status()
        assert time.monotonic() - start_time < 5
        assert "Redis does not answer" in admin.get("/status/").text
    finally:
        redis.start()
    site.run_query(
        "update reviewapp_job set heartbeat = '2000-01-01' where state = 'queued'"
    )  # skip the timeout
    wait_for_jobs(site)
    assert "Redis does not answer" not in admin.get("/status/").text


def build_upload(site):
    write_manifest(site.directory / "late", build_corpus_rows(people=1, first=99))
    return [("files", (path.name, path.read_bytes())) for path in (site.directory / "late").rglob("*.*")]


def test_deploy_check(site, postgresql):
    def run_check(**variables):
        command = [*site.program, "check", "--deploy", "--fail-level", "WARNING"]
        variables = site.environment | {"COGREVIEW_PUBLIC_URL": "https://a.example"} | variables
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    assert (run_check().returncode, run_check().stderr) == (0, "")
    unsafe = run_check(COGREVIEW_DATABASE_URL=postgresql.url + "?options=-csynchronous_commit%3Doff").stderr
    assert ("superuser" in unsafe, "synchronous_commit" in unsafe) == (True, True)


@pytest.mark.parametrize(
    "url", ["postgresql://cogreview:hunter2@127.0.0.1:{port}/cogreview", "mysql://a:hunter2@b/c"]
)
def test_database_url_error_omits_password(site, postgresql, url):
    variables = site.environment | {"COGREVIEW_DATABASE_URL": url.format(port=postgresql.port)}
    result = subprocess.run([*site.program, "migrate"], env=variables, capture_output=True, text=True)
    assert (result.returncode, len(result.stderr.splitlines()), "hunter2" in result.stderr) == (1, 1, False)
