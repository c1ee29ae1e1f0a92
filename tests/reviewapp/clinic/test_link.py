import re
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from reviewapp.models import Registration, Visit
from tests.clinic import VOICE_PATHS, upload_take
from tests.routes import build_route_urls


def test_link_exposes_no_scores(link, register, client):
    def get_page_content():
        return re.sub(rb'data-now="[^"]*"', b"", client.get(link).content)

    before = get_page_content()
    Visit.objects.update(label="AD", moca=3, age=55)
    register(code="OTHER")
    assert (get_page_content(), b"P1" in before) == (before, True)
    assert client.get("/visits/1/").url.startswith("/login/")
    assert upload_take(link, "UNSPECIFIED", VOICE_PATHS[0]).status_code == 404


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["time", "close/", "renew/"])
def test_invalid_link_returns_404(link, staff, client, ending):
    parts = ("", "CTD/picture", "CTD/clip")
    assert [client.get(link + part).status_code for part in parts] == [200] * 3
    if ending == "time":
        Registration.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    else:
        staff.post(Registration.objects.get().get_absolute_url() + ending)
    assert [client.get(link + part).status_code for part in parts] == [404] * 3
    assert upload_take(link, "CTD", VOICE_PATHS[0]).status_code == 404


def test_qr_code_uses_public_url(link, staff, settings):
    page = Registration.objects.get().get_absolute_url()
    assert "only over HTTPS" in staff.get(page).text
    settings.PUBLIC_URL = "https://10.0.0.5"
    html = staff.get(page).text
    assert (f"https://10.0.0.5{link}" in html, "only over HTTPS" in html) == (True, False)


def test_invalid_public_url(settings):
    settings.PUBLIC_URL = "http://10.0.0.5/app"
    with pytest.raises(CommandError, match="must look like"):
        call_command("serve", port=0)


@pytest.mark.slow
def test_role_permissions(link, staff, raters, sign_in, corpus):
    upload_take(link, "AFT", VOICE_PATHS[0])
    registration = Registration.objects.get()

    def find_accessible_prefixes(client, recording):
        urls = build_route_urls(pk=registration.pk, public_id=recording.public_id)
        return {url.split("/")[1] for url in urls if client.get(url).status_code == 200}

    collected = registration.visit.recordings.get()
    common_prefixes = {"healthz", "login", "password", "review"}
    assert find_accessible_prefixes(staff, collected) == common_prefixes | {"visits", "screenings"}
    assert find_accessible_prefixes(sign_in(raters[0]), collected) == common_prefixes
    forbidden_urls = ("/visits/setup/", f"/visits/audio/{corpus.recordings.first().public_id}")
    assert [staff.get(url).status_code for url in forbidden_urls] == [403, 404]


@pytest.mark.slow
@pytest.mark.parametrize("is_closed", [True, False], ids=["closed", "expired"])
def test_clock_cannot_reopen_link(link, staff, client, monkeypatch, is_closed):
    now = timezone.now()
    if is_closed:
        staff.post(Registration.objects.get().get_absolute_url() + "close/")
    for hours in (0 if is_closed else 13, -1):
        monkeypatch.setattr(timezone, "now", lambda hours=hours: now + timedelta(hours=hours))
        assert client.get(link).status_code == 404
