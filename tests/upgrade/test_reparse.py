"""An upgrade or a restore recomputes what release 0.1.0 parsed locally, and keeps what a service returned."""

import io
import json
import sqlite3
import tarfile
from contextlib import ExitStack, closing

import pytest

from modeling.metrics.hit_rate import LOCAL_EXTRACTOR_NAME
from reviewapp.backup import archive as container
from tests.services import PostgreSQL
from tests.upgrade.test_released_data import create_server

pytestmark = pytest.mark.slow

# Release 0.1.0 read AD from this text, and gave the two findings the same keywords.
HC_TEXT = "Conclusion: cognitively normal. A diagnosis of dementia requires a specialist."
PRESENT, ABSENT = "| 重复 | 有 |", "| 重复 | 无 |"
STALE_METRICS = {"recordings": 3, "accuracy": 0.0, "without_prediction": 0}


def build_explanation(pk, source_id, recording_id, text):
    marks = dict.fromkeys(("cut", "contradicts", "trained_on"), False)
    return {
        "id": pk,
        "source_id": source_id,
        "recording_id": recording_id,
        "text": text,
        "prediction": "AD",
    } | marks


def build_prediction(pk, recording_id, reader):
    fields = {"run_id": 2, "label": "AD", "trained_on": False, "error": ""}
    return {"id": pk, "recording_id": recording_id, "reader": reader} | fields


def build_generation_score(pk, extractor):
    fields = {
        "keywords": ["重复"],
        "target_keywords": ["重复"],
        "hit_rate": 1.0,
        "f1": 0.9,
        "f1_truncated": 0.9,
    }
    return {"id": pk, "prediction_id": 103, "extractor": extractor} | fields


# Rows to update or insert, by table. Run 1 has a head, and run 2 becomes generation-only. Recordings 10 and
# 11 are HC, and 12 is MCI.
RELEASED_ROWS = {
    "run": [{"id": 2, "settings": {"objective": "generation"}, "targets_id": 103}],
    "job": [{"id": 15, "state": "done", "result": {"run": 2, "test": STALE_METRICS | {"conditions": []}}}],
    "source": [
        {"id": 101, "name": "run-2", "kind": "run", "saw_label": False, "run_id": 2},
        {"id": 102, "name": "second", "kind": "run", "saw_label": False, "run_id": 2},
        {"id": 103, "name": "revised", "kind": "revisions", "saw_label": True, "base_id": 4},
    ],
    "prediction": [
        build_prediction(101, 10, "local"),
        build_prediction(102, 11, "service-model"),
        build_prediction(103, 12, "local"),
    ],
    "explanation": [
        {"id": 33, "text": HC_TEXT},
        {"id": 39, "text": HC_TEXT, "prediction": "AD"},
        build_explanation(101, 101, 10, HC_TEXT),
        build_explanation(102, 101, 11, HC_TEXT),
        build_explanation(103, 101, 12, PRESENT),
        build_explanation(104, 102, 10, HC_TEXT),
        build_explanation(105, 102, 11, HC_TEXT),
        build_explanation(106, 4, 12, ABSENT),
    ],
    "reply": [{"id": 1, "recording_id": 10, "text": "AD"}],
    "screening": [{"id": 2, "run_id": 2}],
    "finding": [
        {"id": 1, "label": "HC", "explanation": HC_TEXT, "contradicts": True},
        {"id": 2, "label": "AD", "explanation": HC_TEXT},
    ],
    "generationscore": [build_generation_score(1, "lexicon-1"), build_generation_score(2, "service-model")],
    "revision": [{"id": 3, "text": "| 找词困难 | 无 |"}],
    "textscore": [
        {"id": 2, "extractor": "service-model", "hit_rate": 0.25},
        {"id": 3, "revision_keywords": ["找词困难"], "hit_rate": 1.0},
    ],
}


def upsert_database_rows(path):
    with closing(sqlite3.connect(path)) as database, database:
        for table, rows in RELEASED_ROWS.items():
            for row in rows:
                values = [
                    json.dumps(value) if isinstance(value, dict | list) else value for value in row.values()
                ]
                columns, placeholders = ", ".join(row), ", ".join("?" * len(row))
                update = f"UPDATE reviewapp_{table} SET ({columns}) = ({placeholders}) WHERE id = {row['id']}"
                if not database.execute(update, values).rowcount:
                    database.execute(
                        f"INSERT INTO reviewapp_{table} ({columns}) VALUES ({placeholders})", values
                    )


def upsert_backup_rows(path):
    with tarfile.open(path) as archive:
        members = {member.name: archive.extractfile(member).read() for member in archive}
    del members[container.CHECKSUMS_FILENAME]
    for table, rows in RELEASED_ROWS.items():
        name = f"tables/reviewapp.{table}.jsonl"
        rows_by_id = {row["id"]: row for row in map(json.loads, members[name].splitlines())}
        rows_by_id |= {row["id"]: rows_by_id.get(row["id"], {}) | row for row in rows}
        members[name] = "".join(json.dumps(row) + "\n" for row in rows_by_id.values()).encode()
    with path.open("wb") as file:
        container.write_archive(
            ((name, io.BytesIO(data)) for name, data in members.items()), file, path.parent
        )


@pytest.fixture(scope="module", params=["directory", "backup", "backup-postgresql"])
def select(request, tmp_path_factory):
    """Upgrade the released data, and return a function that selects columns by primary key."""
    server = create_server(directory := tmp_path_factory.mktemp("reparse"))
    with ExitStack() as stack:
        if request.param == "backup-postgresql":
            server.environment["COGREVIEW_DATABASE_URL"] = stack.enter_context(PostgreSQL("-c fsync=off")).url
        if request.param == "directory":
            upsert_database_rows(directory / "data/db.sqlite3")
            server.run_command("migrate")
        else:
            (directory / "data").rename(directory / "released-data")
            upsert_backup_rows(directory / "backup.tar")
            server.run_command("restore", directory / "backup.tar")
        yield lambda table, columns: {
            row[0]: row[1:] if len(row) > 2 else row[1]
            for row in server.run_query(f"SELECT id, {columns} FROM reviewapp_{table}")
        }


def test_local_labels_are_recomputed(select):
    predictions, explanations = select("prediction", "label"), select("explanation", "prediction")
    assert (predictions[101], predictions[103]) == ("HC", "")
    assert (explanations[101], explanations[103], explanations[105]) == ("HC", "", "HC")
    assert select("finding", "label")[2] == "HC"


def test_other_labels_are_kept(select):
    predictions, explanations = select("prediction", "label"), select("explanation", "prediction")
    # From the head, the teacher, the service, and the service again for a second source.
    assert [explanations[pk] for pk in (33, 39, 102, 104)] == ["AD"] * 4
    assert (predictions[1], predictions[102]) == ("AD", "AD")


def test_contradictions_are_recomputed(select):
    assert [pk for pk, contradicts in select("explanation", "contradicts").items() if contradicts] == [33]
    assert select("finding", "label, contradicts")[1] == ("HC", False)


def test_job_results_are_recomputed(select):
    results = select("job", "CAST(result AS text)")
    assert json.loads(results[5])["contradicts"] == 1
    metrics = json.loads(results[15])["test"]
    assert (metrics["accuracy"], metrics["without_prediction"]) == (pytest.approx(1 / 3), 1)


def test_only_local_hit_rates_are_recomputed(select):
    assert select("generationscore", "extractor, hit_rate, f1") == {
        1: (LOCAL_EXTRACTOR_NAME, 0, 0.9),
        2: ("service-model", 1, 0.9),
    }
    revision_scores = select("textscore", "extractor, hit_rate")
    assert (revision_scores[2], revision_scores[3]) == (("service-model", 0.25), (LOCAL_EXTRACTOR_NAME, 0))
    assert json.loads(select("generationscore", "CAST(target_keywords AS text)")[1]) == ["无重复"]


def test_old_values_are_audited(select):
    events = select("auditevent", "action, subject, detail").values()
    details = {subject: detail for action, subject, detail in events if action == "values.recomputed"}
    assert set(details) == {"run:1", "run:2", "screening:1", "screening:2", "study:3"}
    assert details["screening:2"] == "finding:2 label 'AD' → 'HC'"
