"""Writes between the batches of a study operation, stale forms and repeated POSTs."""

import re
import time
from types import SimpleNamespace

import pytest
from django.db import connection

from modeling.errors import InvalidStateError
from reviewapp.core.db import write_lock
from reviewapp.models import Assignment, Case, Participant, Recording, Reference, Source, Study
from reviewapp.studies.services import assignments, batches, studies
from tests.files import build_corpus_rows


@pytest.fixture
def between_batches(monkeypatch):
    """Use batches of two rows, and call `callback` in each pause."""

    def register_callback(callback):
        def run_callback(_seconds):
            assert not connection.in_atomic_block
            callback()

        monkeypatch.setattr(batches, "BATCH_SIZE", 2)
        monkeypatch.setattr(write_lock, "time", SimpleNamespace(sleep=run_callback, monotonic=time.monotonic))

    return register_callback


def read_hidden_fields(client, url):
    return dict(re.findall(r'name="(csrfmiddlewaretoken|edit_version)" value="(\w+)"', client.get(url).text))


def test_batch_size_changes_nothing(corpus, create_pilot_study, between_batches):
    def load_assignments(name):
        rows = Assignment.objects.filter(
            case__study=create_pilot_study(corpus, name, blinded=True, overlap=50)
        )
        return list(
            rows.values_list("rater", "turn", "case__recording", "case__segments", "case__instruction")
        )

    expected, pauses = load_assignments("single"), []
    between_batches(lambda: pauses.append(True))
    assert load_assignments("batched") == expected
    assert len(pauses) == 6 + 9 + 6  # 12 cases inserted, 18 assignments inserted, 12 cases pinned


def test_withdrawal_during_creation(corpus, create_pilot_study, between_batches):
    between_batches(lambda: Participant.objects.filter(code="SECRET004").delete())
    assert Assignment.objects.filter(case__study=create_pilot_study(corpus)).count() == 10


def test_interrupted_creation_cannot_open(corpus, create_pilot_study, between_batches, admin):
    between_batches(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        create_pilot_study(corpus)
    study = Study.objects.get()
    assert "not all assigned" in admin.get(study.get_absolute_url()).text
    with pytest.raises(InvalidStateError, match="not all assigned"):
        studies.open_study(study=study, actor=None)
    between_batches(lambda: None)
    admin.post(f"/studies/{study.pk}/delete/")
    assert not Study.objects.exists() and not Case.objects.exists()


def test_submission_during_reassignment_stays(study, raters, post_answers, between_batches):
    from_rater, to_rater = raters
    between_batches(lambda: [post_answers(row) for row in from_rater.assignments.filter(submissions=None)])
    counts = assignments.reassign_unfinished_cases(
        study=study, from_rater=from_rater, raters=[to_rater], actor=None
    )
    assert (counts, to_rater.assignments.count()) == ((2, 4), 8)
    assert from_rater.assignments.filter(submissions__isnull=False).count() == 4


def test_stale_practice_form_conflicts(import_rows, create_pilot_study, admin):
    study = create_pilot_study(import_rows(build_corpus_rows(people=2)), opened=False)
    url = f"/studies/{study.pk}/practice/{Recording.objects.first().public_id}/"
    names = [f"score-{position}-{key}" for position in (1, 2) for key in ("relevance", "faithfulness")]
    first, second = (read_hidden_fields(admin, url) | {"take_out_of_study": "on"} for _ in range(2))
    assert admin.post(url, first | dict.fromkeys(names, 2)).status_code == 302
    assert "someone changed this" in admin.post(url, second | dict.fromkeys(names, 5)).text
    assert set(Reference.objects.values_list("score", flat=True)) == {2}


def test_double_click_creates_one_study(corpus, raters, admin):
    form = read_hidden_fields(admin, "/studies/new/") | {
        "name": "pilot",
        "splits": f"{corpus.pk}:test",
        "raters": raters[0].pk,
        "seed": 1,
        f"position-{Source.objects.first().pk}": 1,
        "criteria-TOTAL_FORMS": 1,
        "criteria-INITIAL_FORMS": 0,
        "criteria-0-name": "清晰度",
        "criteria-0-key": "clarity",
        "criteria-0-rubric": "\n".join("问一二三四五"),
    }
    locations = [admin.post("/studies/new/", form)["Location"] for _ in range(2)]
    assert locations == [Study.objects.get().get_absolute_url()] * 2
