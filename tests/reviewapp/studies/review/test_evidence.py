import re

import numpy as np
import pytest

from modeling.audio.waveform import write_playback
from reviewapp.models import Assignment, Source, Transcript
from tests.files import build_corpus_rows, read_csv

QUOTING = "𠮷先说“這是”，又说“<b>没说过</b>”。"


@pytest.fixture
def corpus(import_rows):
    return import_rows([row | {"explanation:model": QUOTING} for row in build_corpus_rows(people=2)])


def test_quote_links_are_opt_in(corpus, create_pilot_study, sign_in, post_answers, admin):
    for name, links in (("paper", False), ("aided", True)):
        study = create_pilot_study(corpus, name, quote_links=links)
        case = Assignment.objects.filter(case__study=study).first()
        page = sign_in(case.rater).get(case.get_absolute_url()).text
        assert re.findall(r'data-place="(.*?)"', page) == ["0 2 0 4"] * links
        assert (page.count("not found in the transcript"), "<b>没" in page) == (links, False)
        post_answers(case)
        assert read_csv(admin.get(f"/studies/{study.pk}/ratings.csv").getvalue())[0]["quote_links"] == str(
            int(links)
        )


def test_marks_are_validated_and_exported(study, post_answers, admin):
    case = Assignment.objects.first()
    assert {post_answers(case, marks_2=marks).status_code for marks in ("3-2", "0-999", "a")} == {422}
    post_answers(case, marks_2="0-2 4-6")
    rows = read_csv(admin.get(f"/studies/{study.pk}/ratings.csv").getvalue())
    assert [(row["unsupported"], row["unsupported_spans"]) for row in rows] == [
        ("", ""),
        ("𠮷先\n這是", "[0,2) [4,6)"),
    ]


def test_playback_accumulates(study, post_answers, admin):
    case = Assignment.objects.first()
    post_answers(case, action="draft", played="1" * 30 + "0" * 70)
    post_answers(case, played="0" * 20 + "1" * 30 + "0" * 50)
    assert admin.get(f"/api/studies/{study.pk}/ratings/").json()["results"][0]["played"] == 0.5


def test_waveform_shows_pauses(import_rows, create_pilot_study, sign_in, tmp_path):
    rows, sound = build_corpus_rows(people=1, tasks=["PR"]), np.sin(np.arange(16_000)) / 2
    write_playback(np.concatenate([sound, np.zeros(48_000), sound]), tmp_path / "clinic" / rows[0]["audio"])
    create_pilot_study(import_rows(rows))
    case = Assignment.objects.get()
    page = sign_in(case.rater).get(case.get_absolute_url()).text
    assert re.findall(r'<svg x="(.+?)" width="(.+?)">.*?>(\w+)</text>', page) == [("20.00%", "60.00%", "3s")]


def test_quote_match_rate_needs_no_study(corpus, admin):
    url = f"/api/sources/{Source.objects.get(name='model').pk}/quotes/"
    assert admin.get(url).json()["human"] == {"explanations": 4, "quotes": 8, "found": 4, "share": 0.5}
    changed = Transcript.objects.filter(pk=Transcript.objects.first().pk)
    changed.update(origin="machine", text="别的", segments=[{"text": "别的"}])
    assert {kind: (row["found"], row["quotes"]) for kind, row in admin.get(url).json().items()} == {
        "human": (3, 6),
        "machine": (0, 2),
    }
    assert "<b>50.0%</b> <small>3 / 6</small>" in admin.get("/sources/").text
