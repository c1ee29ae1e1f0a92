import pytest
from django.utils import timezone

from reviewapp.models import Corpus, Participant, Visit
from tests.clinic import REGISTRATION_FORM, load_csrf_field


@pytest.mark.slow
@pytest.mark.parametrize(
    "invalid_fields",
    [{"consented": ""}, {"history": ""}, {"able": ""}, {"age": 39}, {"moca": 31}, {"hkbc": "nan"}],
)
def test_invalid_form_is_rejected(register, invalid_fields):
    assert "errorlist" in register(**invalid_fields).text
    assert not Participant.objects.exists()


def test_pictures_are_required(admin):
    assert (
        "until this task has its picture" in admin.post("/visits/setup/", {"name": "new"}, follow=True).text
    )
    response = admin.post("/visits/new/", REGISTRATION_FORM | {"corpus": Corpus.objects.get().pk})
    assert "upload the picture for: Cookie Theft description, Family Party description" in response.text
    assert not Participant.objects.exists()


def test_used_code_requires_returning(register):
    register()
    assert "is in use" in register(code="ｐ１").text
    assert "no participant with the code P2" in register(code="P2", returning="on").text
    register(returning="on")
    today = str(timezone.localdate())
    assert [visit.code for visit in Participant.objects.get().visits.all()] == [today, f"{today}-2"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stored_codes", "typed_code", "expected_code"),
    [(["Ｐ１"], "p1", "Ｐ１"), (["É1"], "é1", "É1"), (["Ｐ１", "P1"], "p1", "P1")],
)
def test_code_ignores_case_and_width(register, ward, stored_codes, typed_code, expected_code):
    for code in stored_codes:
        Participant.objects.create(corpus=ward, code=code)
    assert "is in use" in register(code=typed_code).text
    register(code=typed_code, returning="on")
    assert Visit.objects.get().participant.code == expected_code


def test_double_click_makes_one_visit(register, staff):
    register()
    token = load_csrf_field(staff, "/visits/new/")
    assert len({register(returning="on", **token)["Location"] for _click in range(2)}) == 1
    assert Visit.objects.count() == 2
