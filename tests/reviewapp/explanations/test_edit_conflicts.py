import re

import pytest
from django.core.management import call_command

from reviewapp.models import AuditEvent, Job, PromptOverride, Source


def get_hidden_fields(response):
    return dict(re.findall(r'type="hidden"\s+name="([^"]+)"\s+value="([^"]*)"', response.text))


@pytest.mark.parametrize("edit", [{"text": "second"}, {"restore": ""}])
def test_stale_prompt_is_rejected(admin, edit):
    url = "/prompts/zh.signs/"
    first, second = (get_hidden_fields(admin.get(url)) for _ in range(2))
    admin.post(url, first | {"text": "first"})
    conflict = admin.post(url, second | edit)
    assert ("Nothing was saved" in conflict.text, PromptOverride.objects.get().text) == (True, "first")
    assert admin.post(url, get_hidden_fields(conflict) | edit).status_code == 302


def test_stale_saw_label_reverts_nothing(corpus, admin):
    teacher, model = (Source.objects.get(name=name) for name in ("teacher", "model"))
    call_command("set_saw_label", "model", "no")
    stale_fields = get_hidden_fields(admin.get("/sources/"))
    call_command("set_saw_label", "model", "yes")
    admin.post("/sources/saw-label/", stale_fields | {f"saw-{teacher.pk}": "no", f"saw-{model.pk}": "no"})
    assert dict(Source.objects.values_list("name", "saw_label")) == {"teacher": False, "model": True}


def test_repeated_posts_change_nothing(corpus, admin, service):
    trial = {"source_name": "new", "recording": "HC/secretfile-0-PR", "trial": ""}
    for _ in range(2):
        response = admin.post(
            f"/corpora/{corpus.pk}/permissions/", {"allow": service.host, "confirmed": "on"}
        )
        assert response.status_code == 302
        admin.post(f"/corpora/{corpus.pk}/teach/", trial)
    assert AuditEvent.objects.filter(action="corpus.sending_allowed").count() == 1
    assert Job.objects.filter(kind=Job.Kind.TRY_TEACHER).count() == 1
