import pytest

from tests.corpus_pages import parse_table, search_recordings
from tests.files import write_manifest

pytestmark = pytest.mark.usefixtures("english")


@pytest.mark.slow
def test_page_and_api_filter(admin, register):
    for query, expected in [
        ({"variable:site": "北京"}, "023"),
        ({"max:教育年限": "0"}, "0"),
        ({"min:教育年限": "6", "variable:site": "北京"}, "2"),
        ({"min:seen": "2024-03-04", "max:seen": "2025-03-05"}, "34"),
        ({"variable:note": "hearing"}, "0"),
        ({"missing": "教育年限"}, "5"),
    ]:
        assert search_recordings(admin, register, **query) == list(expected)
        rows = admin.get(f"/api/corpora/{register.pk}/recordings/", query).json()["results"]
        assert [row["recording_id"] for row in rows] == list(expected)


def test_invalid_filter_is_reported(admin, register):
    for query in ({"variable:stie": "北京"}, {"min:seen": "soon"}, {"missing": "stie"}):
        assert search_recordings(admin, register, **query) == []
        assert admin.get(f"/api/corpora/{register.pk}/recordings/", query).status_code == 400
    assert admin.get(f"/api/corpora/{register.pk}/subgroups/", {"by": "note"}).status_code == 400


def test_api_returns_typed_values(admin, register):
    url = f"/api/corpora/{register.pk}/"
    assert admin.get(url).json()["variables"][0] == {"name": "教育年限", "kind": "number"}
    row = admin.get(url + "recordings/").json()["results"][3]
    assert (row["label"], row["diagnosis"]) == ("MCI", "")
    assert row["variables"] == {"教育年限": 5.5, "site": "北京", "seen": "2024-03-04"}


def test_composition_by_variable(admin, register):
    page = admin.get(register.get_absolute_url(), {"by": "seen"}).text
    assert parse_table(page, "subgroups") == ["2024 4 4 3 1 0", "2025 2 2 1 1 0"]


def test_subgroups_link_to_recordings(admin, register):
    variable = register.variables.get(name="教育年限")
    variable.values.create(visit=register.recordings.get(code="5").visit, number=9)
    groups = admin.get(f"/api/corpora/{register.pk}/subgroups/", {"by": variable.name}).json()
    assert [group["name"] for group in groups] == ["0–5.5", "6", "9", "12–16"]
    members = [search_recordings(admin, register, **group["filters"]) for group in groups]
    assert members == [["0", "3"], ["2"], ["5"], ["1", "4"]]


def test_api_import_takes_a_mapping(admin, run_queued_jobs, tmp_path):
    manifest = write_manifest(tmp_path, [{"人": "007", "audio": "a.wav", "label": "aMCI", "院区": "东院"}])
    options = {"name": "ward", "columns": "人=participant_id", "values": "aMCI=MCI", "keep_columns": "院区"}
    with manifest.open("rb") as table, (tmp_path / "a.wav").open("rb") as audio:
        assert admin.post("/api/corpora/", options | {"files": [table, audio]}).status_code == 202
    (row,) = admin.get(f"/api/corpora/{run_queued_jobs().result['corpus']}/recordings/").json()["results"]
    assert (row["participant_id"], row["label"], row["variables"]) == ("007", "MCI", {"院区": "东院"})
