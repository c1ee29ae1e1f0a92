from collections import Counter

import pytest
from django.db import connection

from reviewapp.corpora.services import splits
from reviewapp.models import Participant, Visit
from tests.corpus_pages import add_variable, create_run_on_all_recordings, get_splits
from tests.files import build_corpus_rows

pytestmark = pytest.mark.usefixtures("english")


@pytest.mark.slow
def test_stratified_and_seeded(import_rows, draw_split):
    corpus = import_rows(build_corpus_rows(30, split=""))
    draw_split(corpus, scope="unsplit")
    counts = Counter(Visit.objects.values_list("participant__split", "label"))
    shares = {"train": 5, "dev": 2, "test": 3}
    assert counts == {(split, label): n for split, n in shares.items() for label in ("HC", "MCI", "AD")}
    assert set(Participant.objects.filter(drawn_for_dev=True).values_list("split", flat=True)) == {"dev"}
    first_draw = get_splits(corpus)
    draw_split(corpus, seed=2)
    assert get_splits(corpus) != first_draw
    draw_split(corpus, seed=1)
    assert get_splits(corpus) == first_draw
    draw_split(corpus, seed=3, scope="keep-test")
    assert {code for code, split in get_splits(corpus).items() if split != first_draw[code]} > set()
    assert all(
        (split == "test") == (first_draw[code] == "test") for code, split in get_splits(corpus).items()
    )


@pytest.mark.slow
def test_used_split_is_immutable(admin, corpus, import_rows, draw_split):
    create_run_on_all_recordings()
    before = get_splits(corpus)
    import_rows(build_corpus_rows(9, split="", first=6))
    assert "has used this split" in draw_split(corpus)
    url, fields = f"/api/corpora/{corpus.pk}/split/", {"test": 30, "dev": 0, "seed": 1}
    assert admin.post(url, fields | {"test": 100}).status_code == 400
    assert admin.post(url, fields).status_code == 204
    assert get_splits(corpus).items() > before.items()
    assert Counter(get_splits(corpus).values()) == {"test": 9, "train": 6}


@pytest.mark.slow
def test_stratified_by_variable(import_rows, draw_split):
    corpus = import_rows(build_corpus_rows(24, tasks=["PR"], split=""))
    add_variable(corpus, "site", "category", "A" * 12 + "B" * 12)
    for seed in range(3):
        draw_split(corpus, test=25, dev=25, seed=seed, stratify_by="site")
        counts = Counter(Visit.objects.values_list("participant__split", "label", "variable_values__text"))
        assert len(counts) == 18
        assert all(count == (2 if split == "train" else 1) for (split, *_), count in counts.items())


def test_draw_runs_outside_the_lock(corpus, draw_split, monkeypatch):
    draw_splits, is_locked = splits.draw_splits, []

    def draw_during_edit(*arguments, **options):
        is_locked.append(connection.in_atomic_block)
        corpus.participants.filter(code="SECRET000").update(split="dev")
        return draw_splits(*arguments, **options)

    monkeypatch.setattr(splits, "draw_splits", draw_during_edit)
    assert "changed during the draw" in draw_split(corpus)
    assert is_locked == [False]
    assert Counter(get_splits(corpus).values()) == {"test": 5, "dev": 1}
