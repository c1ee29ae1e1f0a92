import numpy as np
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from reviewapp.models import Recording
from tests.corpus_pages import parse_table, search_recordings
from tests.files import build_corpus_rows
from tests.releases import generate_babble, generate_reprocessed_copy, write_samples

pytestmark = pytest.mark.usefixtures("english")


def test_composition(admin, import_rows):
    participants = [("HC", 61, "F", 28, "train"), ("HC", 65, "M", 26, "test"), ("AD", 80, "F", 9, "train")]
    rows = [
        dict(zip(("label", "age", "sex", "moca", "split"), person, strict=True))
        | {"participant_id": number, "task": task, "audio": f"{number}{task}.wav"}
        for number, person in enumerate(participants)
        for task in ("AFT", "PR")[: 1 + (number == 0)]
    ]
    page = admin.get(import_rows(rows).get_absolute_url()).text
    assert parse_table(page, "classes")[0] == "HC 2 1 / 1 63.0 ± 2.8 (2) 27.0 ± 1.4 (2) — —"
    assert parse_table(page, "splits") == ["Training set 2 3 2 0 1", "Test set 1 1 1 0 0"]
    assert [row[-9:] for row in parse_table(page, "tasks")] == ["3 3 2 0 1", "1 1 1 0 0"]
    assert all(bar in page for bar in ("60–69 · HC: 2", "≥ 80 · AD: 1", "≥ 26 · HC: 2"))


def test_search(admin, corpus):
    assert search_recordings(admin, corpus, search="secret001", task="PR") == ["MCI/secretfile-1-PR"]
    assert search_recordings(admin, corpus, search="第2段", label="AD", task="AFT") == ["AD/secretfile-2-AFT"]
    assert len(search_recordings(admin, corpus, split="test")) == 12
    assert (
        search_recordings(admin, corpus, split="none")
        == search_recordings(admin, corpus, label="nonsense")
        == []
    )


@pytest.mark.slow
def test_query_count_is_constant(admin, import_rows):
    counts = []
    for participants in (3, 20):
        url = import_rows(build_corpus_rows(participants)).get_absolute_url()
        with CaptureQueriesContext(connection) as queries:
            admin.get(url)
        counts.append(len(queries))
    assert counts[0] == counts[1]


@pytest.mark.slow
def test_audio_warnings(admin, import_rows, tmp_path, draw_split):
    waveforms = {
        "good": generate_babble("good"),
        "quiet": np.zeros(100_000),
        "loud": generate_babble("loud") * 30,
        "brief": generate_babble("brief", 3),
        "first": generate_babble("twice"),
        "again": generate_reprocessed_copy("twice"),
    }
    for name, waveform in waveforms.items():
        write_samples(tmp_path / f"clinic/{name}.wav", waveform)
    rows = [
        {"participant_id": name, "audio": f"{name}.wav", "label": "HC", "split": "train"}
        for name in waveforms
    ]
    import_rows(rows[:-1])
    corpus = import_rows([rows[-1] | {"split": "test"}])
    expected = {
        "silent": ["quiet"],
        "clipped": ["loud"],
        "short": ["brief"],
        "duplicated": ["first", "again"],
    }
    assert {warning: search_recordings(admin, corpus, warning=warning) for warning in expected} == expected
    assert "also in another split: 1" in admin.get(corpus.get_absolute_url()).text
    assert (
        "again (again, Test set)"
        in admin.get(f"/recordings/{Recording.objects.get(code='first').public_id}/").text
    )
    for seed in range(5):
        assert "also in another split" not in draw_split(corpus, seed=seed, test=50)
