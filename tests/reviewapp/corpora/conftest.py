import datetime

import pytest

from reviewapp.models import Visit
from tests.corpus_pages import add_variable


@pytest.fixture
def english(settings):
    settings.LANGUAGE_CODE = "en"


@pytest.fixture
def open_editor(admin):
    """Open a recording's form, and return a function that submits it as a browser would."""

    def open_form(recording):
        url = f"/recordings/{recording.public_id}/"
        values = {
            field.name: "" if field.value() is None else field.value()
            for field in admin.get(url).context["form"]
        }
        initial = {f"initial-{name}": value for name, value in values.items()}
        return lambda **changes: admin.post(url, values | initial | changes, follow=True).text

    return open_form


@pytest.fixture
def draw_split(admin):
    def submit_form(corpus, **fields):
        form = {"scope": "everyone", "test": 30, "dev": 20, "seed": 1} | fields
        return admin.post(f"/corpora/{corpus.pk}/split/", form, follow=True).text

    return submit_form


@pytest.fixture
def register(import_rows):
    """Six visits with a score, a variable of each kind, and a diagnosis for the first three."""
    scores = [24, 24, 16, 24, 28, 24]
    corpus = import_rows(
        [
            {
                "participant_id": f"00{index}",
                "audio": f"{index}.wav",
                "moca": score,
                "label": "HC" if index < 3 else "",
            }
            for index, score in enumerate(scores)
        ]
    )
    add_variable(corpus, "教育年限", "number", [0, 12, 6, 5.5, 16, None])
    add_variable(corpus, "site", "category", ["北京", "上海", "北京", "北京", "上海", "=1+1"])
    add_variable(
        corpus, "seen", "date", [datetime.date(2024 + index // 4, 3, 1 + index) for index in range(6)]
    )
    add_variable(corpus, "note", "text", ["Hearing aid", None, None, None, None, "<r>two\nlines</r>"])
    assert [visit.diagnosis for visit in Visit.objects.order_by("pk")] == ["HC"] * 3 + [""] * 3
    return corpus
