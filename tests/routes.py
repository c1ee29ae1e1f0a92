"""Every route of the site, and a URL for each one that accepts GET."""

import re
import uuid

from django.test import Client
from django.urls import URLResolver, get_resolver, resolve

from reviewapp.models import SpeechTask

# Returns 404 once an admin exists.
USED_LINK = "/setup/used/"
# What Chromium accepts when it opens a page.
BROWSER = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
# What htmx sends.
FRAGMENT_HEADERS = {"Accept": "text/html", "HX-Request": "true"}


def iter_routes(patterns=None, prefix=""):
    for entry in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(entry.pattern).strip("^$")
        yield from iter_routes(entry.url_patterns, route) if isinstance(entry, URLResolver) else [route]


def fill_route(route, **values):
    def fill_parameter(match):
        return str(values.get(match[1] or match[2], 1))

    return "/" + re.sub(r"\(\?P<(\w+)>[^)]*\)|<\w+:(\w+)>", fill_parameter, route)


def build_route_urls(**values):
    return {fill_route(route, **values) for route in iter_routes()} - {"/logout/"}


def create_client(user):
    client = Client(HTTP_HOST="localhost")
    if user:
        client.force_login(user)
    return client


def fetch_page(client, url, accept="*/*"):
    """Read and discard the response. Return whether the page still has to load slow figures."""
    response = client.get(url, headers={"Accept": accept})
    assert response.status_code < 400 or url == USED_LINK, f"{url} answered {response.status_code}"
    for _chunk in response:
        pass
    return not response.streaming and b'class="notice pending"' in response.content


def fetch_fragment(client, url):
    response = client.get(url, headers=FRAGMENT_HEADERS)
    assert response.status_code == 200, f"{url} returned {response.status_code}"
    return response.text


def has_fragment(client, url):
    """Return whether the page at `url` has a region that htmx updates."""
    response = client.get(url, headers={"Accept": BROWSER})
    for _chunk in response:
        pass
    return not response.streaming and b'id="live"' in response.content


def list_get_requests(site):
    """Return (name, client, URL) for every GET route, given a site from `full_site.seed_site`."""
    task, recording_id = SpeechTask.objects.get(code="CTD"), site.recording.public_id
    keys = {name: row.pk for name, row in vars(site).items() if hasattr(row, "pk")} | {
        "task": task.pk,
        "picture": task.picture,
        "recording_id": recording_id,
        "participant": site.recording.visit.participant_id,
        "code": site.recording.visit.participant.code,
        "token": site.registration.token,
        "rater": site.raters[0].pk,
        "username": site.raters[0].username,
        "case": site.assignment.public_id,
        "blinded_case": site.blinded_assignment.public_id,
        "explanation": site.recording.explanations.earliest("pk").pk,
    }
    urls_by_user = (
        (None, ANONYMOUS),
        (site.assignment.rater, RATER),
        (site.blinded_assignment.rater, BLINDED_RATER),
        (site.staff, STAFF),
        (site.admin, ADMIN + STUDY + STUDY.replace("{study}", "{blinded}") + API),
    )
    requests = [
        (name, client, name.format(**keys))
        for user, names in urls_by_user
        for client in [create_client(user)]
        for name in names.split()
    ]
    visited = {resolve(url.partition("?")[0]).route.rstrip("$") for _name, _client, url in requests}
    admin, unknown = create_client(site.admin), uuid.uuid4()
    missing = [
        route
        for route in sorted(set(iter_routes()) - visited)
        if admin.get(fill_route(route, case=unknown, public_id=unknown)).status_code != 405
    ]
    assert not missing, f"These routes answer GET, and need an address in {__name__}: {missing}"
    return requests


ANONYMOUS = f"""
    /healthz /login/ /language/ {USED_LINK}
    /collect/{{token}}/ /collect/{{token}}/CTD/picture /collect/{{token}}/CTD/clip
"""
RATER = """
    / /review/ /password/
    /review/{case}/ /review/{case}/following /review/{case}/audio
"""
BLINDED_RATER = "/review/{blinded_case}/1/ /review/{blinded_case}/1/following"
STAFF = """
    /visits/ /visits/?code=01 /visits/new/ /visits/{registration}/ /visits/audio/{recording_id}
    /screenings/ /screenings/new/ /screenings/{screening}/ /screenings/{screening}/report/
"""
ADMIN = """
    /users/ /status/ /jobs/ /jobs/{job}/ /services/ /prompts/zh.analysis/ /pictures/{picture}
    /audit/ /audit/?page=9999 /audit/?account={username} /audit/?kind=listening /audit/?participant={code}
    /audit/?first=2020-01-01&last=2999-01-01 /audit/events.csv
    /tasks/ /tasks/new/ /tasks/{task}/ /visits/setup/ /visits/setup/{corpus}/ /visits/setup/{corpus}/CTD/clip
    /jobs/{job}/check/ /jobs/{job}/mapping/
    /corpora/ /corpora/upload/ /corpora/{corpus}/ /corpora/{corpus}/?page=9999 /corpora/{corpus}/split/
    /corpora/{corpus}/manifest.csv /corpora/{corpus}/tasks/{task}/ /corpora/{corpus}/transcribe/
    /corpora/{corpus}/manifest.xlsx /corpora/{corpus}/labels/ /corpora/{corpus}/?by=site
    /corpora/{corpus}/teach/ /corpora/{corpus}/permissions/ /participants/{participant}/withdraw/
    /withdrawals/
    /recordings/{recording_id}/ /recordings/{recording_id}/transcript/ /recordings/{recording_id}/audio
    /sources/
    /studies/ /studies/new/ /studies/{unopened}/ /studies/{unopened}/preview/{rater}/
    /studies/{unopened}/practice/ /studies/{unopened}/practice/{recording_id}/
    /studies/sound/{recording_id}/audio
    /studies/{study}/results/?by=correct /studies/{study}/results/?by=task /studies/{study}/results/?by=rater
    /studies/{study}/extractor/ /studies/{study}/dictionary.csv
    /studies/{study}/scores.csv /studies/{study}/ratings.xlsx /studies/{study}/ratings.jsonl
    /runs/ /runs/new/ /runs/{run}/ /runs/{run}/weights.zip /runs/{run}/predictions.csv
    /experiments/ /experiments/new/ /experiments/{experiment}/ /experiments/{experiment}/report/
    /experiments/{experiment}/report/?study={study}
    /experiments/{experiment}/report/zh-hans/classification.csv
    /experiments/{experiment}/recordings/?method=joint
    /experiments/{experiment}/recordings/?method=joint&label=HC
"""
STUDY = """
    /studies/{study}/ /studies/{study}/results/ /studies/{study}/agreement/ /studies/{study}/disagreements/
    /studies/{study}/revisions/ /studies/{study}/methods/ /studies/{study}/targets/
    /studies/{study}/ratings.csv
"""
API = """
    /api/schema/ /api/docs/ /api/corpora/ /api/corpora/{corpus}/ /api/corpora/{corpus}/recordings/
    /api/corpora/{corpus}/subgroups/?by=site /api/corpora/{corpus}/export/csv/
    /api/sources/ /api/sources/{teacher}/ /api/sources/{teacher}/quotes/
    /api/explanations/ /api/explanations/{explanation}/ /api/jobs/ /api/jobs/{job}/
    /api/studies/ /api/studies/{study}/ /api/studies/{study}/methods/ /api/studies/{study}/dictionary/
    /api/studies/{study}/progress/ /api/studies/{study}/results/ /api/studies/{study}/ratings/
    /api/studies/{study}/export/csv/
    /api/runs/ /api/runs/{run}/ /api/runs/{run}/test/ /api/runs/{run}/predictions/ /api/runs/{run}/download/
    /api/experiments/ /api/experiments/{experiment}/ /api/experiments/{experiment}/report/
    /api/screenings/ /api/screenings/{screening}/ /api/screenings/{screening}/report/
"""
