import io
from collections import Counter

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from PIL import Image

from modeling.errors import UserFacingError
from reviewapp.models import Assignment, Case, Draft, Source, SpeechTask, Study
from reviewapp.studies.rubric import DEFAULT_CRITERIA
from tests.files import build_corpus_rows


def build_png(colour):
    file = io.BytesIO()
    Image.new("RGB", (40, 30), colour).save(file, "PNG")
    return SimpleUploadedFile("picture.png", file.getvalue())


def test_form_creates_a_study(admin, import_rows, raters):
    first = import_rows(build_corpus_rows(people=3) + build_corpus_rows(people=3, split="train", first=3))
    second = import_rows(build_corpus_rows(people=2), "other")
    teacher, model = Source.objects.all()
    criteria = [
        *DEFAULT_CRITERIA,
        {"key": "clarity", "name": "清晰度", "rubric": "问\r\n一\r\n二\r\n三\r\n四\r\n五"},
        {},
    ]
    form = {
        "name": "both",
        "splits": [f"{first.pk}:test", f"{second.pk}:test"],
        "raters": [rater.pk for rater in raters],
        "seed": 1,
        f"position-{teacher.pk}": 2,
        f"position-{model.pk}": 1,
        f"revisable-{teacher.pk}": "on",
        "criteria-TOTAL_FORMS": 4,
        "criteria-INITIAL_FORMS": 2,
        "criteria-0-DELETE": "on",
        **{
            f"criteria-{index}-{key}": value
            for index, fields in enumerate(criteria)
            for key, value in fields.items()
        },
    }
    error_page = admin.post("/studies/new/", form | {f"position-{model.pk}": '"><b>'}).text
    error_page = " ".join(error_page.split())
    assert (
        f'id="id_position-{teacher.pk}" value="2"' in error_page
        and 'value="&quot;&gt;&lt;b&gt;"' in error_page
    )
    assert [f'name="revisable-{source.pk}" checked' in error_page for source in (teacher, model)] == [
        True,
        False,
    ]
    assert admin.post("/studies/new/", form).status_code == 302
    study = Study.objects.get()
    assert study.cases.count() == 10
    assert list(study.arms.values_list("source__name", "revisable")) == [("model", False), ("teacher", True)]
    assert [criterion.key for criterion in study.criteria.all()] == ["faithfulness", "clarity"]
    assert study.criteria.last().levels == list("一二三四五")


def test_seed_determines_assignments(corpus, create_pilot_study):
    def load_assignments(name, seed):
        rows = Assignment.objects.filter(case__study=create_pilot_study(corpus, name, seed=seed))
        return list(rows.values_list("rater", "case__recording__task", "case__recording"))

    assert (first := load_assignments("a", 1)) == load_assignments("b", 1) != load_assignments("c", 2)
    assert set(Counter(row[:2] for row in first).values()) == {3}


def test_skip_incomplete_is_opt_in(import_rows, create_pilot_study):
    rows = build_corpus_rows(people=2)
    rows[0] |= {"explanation:model": "", "prediction:model": ""}
    corpus = import_rows(rows)
    with pytest.raises(UserFacingError, match=r"“model” has no explanation for 1 .* HC/secretfile-0-AFT"):
        create_pilot_study(corpus)
    assert create_pilot_study(corpus, skip_incomplete=True).cases.count() == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "change", [{"key": "label"}, {"key": "items"}, {"key": "faithfulness"}, {"rubric": "one line"}]
)
def test_invalid_criterion_is_rejected(corpus, create_pilot_study, change):
    with pytest.raises(UserFacingError):
        create_pilot_study(corpus, criteria=[DEFAULT_CRITERIA[0] | change, DEFAULT_CRITERIA[1]])


def test_opening_pins_the_picture(admin, import_rows, create_pilot_study):
    study = create_pilot_study(import_rows(build_corpus_rows(people=2, tasks=["CTD"])), opened=False)
    task = SpeechTask.objects.get(code="CTD")

    def edit_task(instruction, upload):
        return admin.post(
            f"/tasks/{task.pk}/",
            {"name": "图", "needs_picture": "on", "instruction": instruction, "upload": upload},
        )

    assert "Upload the picture" in admin.post(f"/studies/{study.pk}/open/", follow=True).text
    assert "not a picture" in edit_task("x", SimpleUploadedFile("p.png", b"<svg onload='alert(1)'/>")).text
    edit_task("first", build_png("red"))
    admin.post(f"/studies/{study.pk}/open/")
    edit_task("second", build_png("blue"))
    admin.post(f"/studies/{study.pk}/close/")
    admin.post(f"/studies/{study.pk}/open/")
    case = Case.objects.first()
    picture = Image.open(io.BytesIO(admin.get(f"/pictures/{case.picture}").getvalue()))
    assert (case.instruction, picture.getpixel((5, 5))[0] > 240) == ("first", True)


def test_corpus_overrides_instruction(admin, corpus, create_pilot_study):
    admin.post(
        f"/corpora/{corpus.pk}/tasks/{SpeechTask.objects.get(code='PR').pk}/", {"instruction": "本院的说法"}
    )
    assert create_pilot_study(corpus).cases.filter(instruction="本院的说法").count() == 6


def test_reassignment_deletes_drafts(admin, study, raters, post_answers, sign_in):
    from_rater, to_rater = raters
    finished, drafted, *_rest = from_rater.assignments.all()
    post_answers(finished)
    post_answers(drafted, "11", action="draft")
    admin.post(study.get_absolute_url(), {"from_rater": from_rater.pk, "raters": [to_rater.pk]})
    assert (list(from_rater.assignments.all()), to_rater.assignments.count()) == ([finished], 11)
    assert Draft.objects.get().assignment == finished
    assert sign_in(from_rater).get(drafted.get_absolute_url()).status_code == 404


def test_only_a_draft_can_be_deleted(admin, study, corpus, create_pilot_study):
    for candidate in (study, create_pilot_study(corpus, "unopened", opened=False)):
        admin.post(f"/studies/{candidate.pk}/delete/")
    assert list(Study.objects.all()) == [study]


def test_blank_choice_is_translated(admin, study):
    admin.post("/language/", {"language": "zh-hans"})
    assert ">- 请选择 -</option>" in admin.get(study.get_absolute_url()).text


def test_superseded_take_is_in_no_new_study(admin, corpus, create_pilot_study):
    earlier, take = create_pilot_study(corpus, "earlier", opened=False), corpus.recordings.earliest("pk")
    corpus.recordings.filter(pk=take.pk).update(superseded=True)
    study = create_pilot_study(corpus, opened=False)
    assert (study.cases.count(), study.cases.filter(recording=take).exists()) == (11, False)
    assert "(11)" in admin.get("/studies/new/").text
    assert take.code not in admin.get(f"/studies/{study.pk}/practice/").text
    admin.post(f"/studies/{earlier.pk}/open/")
    assert (earlier.cases.count(), earlier.cases.filter(instruction="").count()) == (12, 0)


def test_superseded_practice_is_removable(admin, corpus, create_pilot_study):
    study, take = create_pilot_study(corpus, opened=False), corpus.recordings.earliest("pk")
    url = f"/studies/{study.pk}/practice/{take.public_id}/"
    scores = {f"score-{position}-{key}": 3 for position in (1, 2) for key in ("relevance", "faithfulness")}
    assert admin.post(url, scores | {"take_out_of_study": "on"}).status_code == 302
    corpus.recordings.filter(pk=take.pk).update(superseded=True)
    assert admin.get(url).status_code == 200
    admin.post(url, {"remove": "1"})
    assert (study.cases.filter(practice=True).count(), admin.get(url).status_code) == (0, 404)
