import datetime
import re

import pytest
from django.template import Context, Template
from django.utils import timezone

from reviewapp.models import AuditEvent, Recording, Source, SpeechTask, Visit
from tests.corpus_pages import create_run_on_all_recordings, get_labels

pytestmark = pytest.mark.usefixtures("english")


def test_label_change_is_audited(corpus, open_editor):
    def render_warning(recordings, since):
        template = Template("{% load label_changes %}{% render_label_changes recordings since %}")
        return template.render(Context({"recordings": recordings, "since": since})).strip()

    Source.objects.filter(name="teacher").update(kind="teacher")
    Source.objects.filter(name="model").update(saw_label=False)
    start_time, recording = timezone.now(), Recording.objects.first()
    page = open_editor(recording)(diagnosis="MCI")
    assert page.count("under the old label") == page.count("The teacher wrote this") == 1
    event = AuditEvent.objects.get(action="label.changed")
    assert (event.actor, event.subject, event.detail) == ("boss", f"visit:{recording.visit_id}", "HC > MCI")
    assert "HC → MCI" in render_warning(corpus.recordings.all(), start_time)
    assert render_warning(corpus.recordings.all(), timezone.now()) == ""
    assert render_warning(corpus.recordings.exclude(visit=recording.visit), start_time) == ""


def test_stale_form_is_detected(corpus, open_editor):
    recording = Recording.objects.first()
    stale = open_editor(recording)
    open_editor(recording)(diagnosis="AD")
    page = stale(moca=20)
    assert "Clinical diagnosis: AD" in page
    assert Visit.objects.get(pk=recording.visit_id).moca is None
    version = re.search(r'name="edit_version" value="(\w+)"', page)[1]
    assert "MoCA and HKBC point to MCI" in stale(moca=20, edit_version=version)
    assert Visit.objects.values_list("label", "moca").get(pk=recording.visit_id) == ("AD", 20)
    open_editor(recording)(diagnosis="")
    assert Visit.objects.get(pk=recording.visit_id).label == "MCI"


def test_rejected_edit_changes_nothing(corpus, open_editor):
    create_run_on_all_recordings()
    recording = Recording.objects.first()
    submit = open_editor(recording)
    assert "less than or equal to 30" in submit(age=70, moca=31)
    assert "has used this split" in submit(age=70, split="train")
    assert "needs a label" in submit(age=70, diagnosis="")
    assert "task and language cannot change" in submit(age=70, task=SpeechTask.objects.get(code="CTD").pk)
    assert Visit.objects.values_list("label", "age").get(pk=recording.visit_id) == ("HC", None)


def test_variables_are_correctable(register, open_editor):
    recording = Recording.objects.get(code="0")
    changes = {"variable:教育年限": "9", "variable:seen": "2020-02-29", "variable:note": ""}
    assert "<span>教育年限 <b>9</b>" in open_editor(recording)(**changes)
    values = {row.variable.name: row.value for row in recording.visit.variable_values.all()}
    assert values == {"教育年限": 9, "site": "北京", "seen": datetime.date(2020, 2, 29)}
    event = AuditEvent.objects.get(action="visit.corrected")
    assert event.detail == "variable:教育年限: 0 > 9; variable:seen; variable:note"


def test_unedited_form_changes_nothing(register, open_editor):
    for recording in Recording.objects.all():
        assert "The details are saved" in open_editor(recording)()
    assert not AuditEvent.objects.filter(action__endswith=".corrected").exists()


def test_label_follows_corrected_score(register, open_editor):
    for code in "03":
        open_editor(Recording.objects.get(code=code))(moca=10)
    assert get_labels()[:4] == ["HC", "HC", "HC", "AD"]


@pytest.mark.parametrize("is_override", [False, True])
def test_stale_task_form_is_detected(admin, corpus, is_override):
    task = SpeechTask.objects.get(code="PR")
    url = f"/corpora/{corpus.pk}/tasks/{task.pk}/" if is_override else f"/tasks/{task.pk}/"
    fields = {"name": task.name, "edit_version": admin.get(url).context["form"]["edit_version"].value()}
    assert admin.post(url, fields | {"instruction": "first"}).status_code == 302
    assert "Instruction: first" in admin.post(url, fields | {"instruction": "second"}).text
    assert admin.get(url).context["form"]["instruction"].value() == "first"
