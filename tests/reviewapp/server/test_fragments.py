"""The fragments that htmx requests: live regions, filter results and slow figures."""

import re
from dataclasses import replace
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.core.cache import cache
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from reviewapp.models import Job
from reviewapp.studies.results.queries import summaries
from tests.full_site import SMALL, seed_site
from tests.routes import (
    BROWSER,
    FRAGMENT_HEADERS,
    create_client,
    fetch_fragment,
    has_fragment,
    list_get_requests,
)


def list_fragments(site):
    return [(name, client, url) for name, client, url in list_get_requests(site) if has_fragment(client, url)]


def remove_csrf_tokens(html):
    return re.sub(r'name="csrfmiddlewaretoken" value="\w+"', "", html)


@pytest.mark.slow
def test_fragment_equals_its_region_of_the_page(service):
    fragments = list_fragments(seed_site(SMALL))
    assert {"/jobs/", "/audit/", "/visits/{registration}/"} <= {name for name, _client, _url in fragments}
    for name, client, url in fragments:
        fragment = remove_csrf_tokens(fetch_fragment(client, url)).strip()
        assert re.match(r'<div[^>]* id="live"', fragment) and fragment.endswith("</div>"), name
        assert fragment in remove_csrf_tokens(client.get(url).text), name


@pytest.mark.slow
def test_fragment_has_the_permissions_of_its_page(service):
    site = seed_site(SMALL)
    anonymous, rater, staff = map(create_client, (None, site.raters[0], site.staff))
    for name, _client, url in list_fragments(site):
        response = anonymous.get(url, headers=FRAGMENT_HEADERS)
        assert (response.content, response["HX-Redirect"]) == (b"", anonymous.get(url).url), name
        assert rater.get(url, headers=FRAGMENT_HEADERS).status_code == 403, name
        expected_status = 200 if name.startswith(("/visits/", "/screenings/")) else 403
        assert staff.get(url, headers=FRAGMENT_HEADERS).status_code == expected_status, name


@pytest.mark.slow
def test_fragment_query_count_is_constant(service):
    def count_queries(site):
        counts = {}
        for name, client, url in list_fragments(site):
            cache.clear()
            with CaptureQueriesContext(connection) as queries:
                fetch_fragment(client, url)
            counts[name] = len(queries)
        return counts

    small = count_queries(seed_site(SMALL, "small"))
    large = count_queries(seed_site(replace(SMALL, times=0.06, raters=3, seeds=2), "large"))
    assert {name: (small[name], count) for name, count in large.items() if count > small[name]} == {}


def test_polling_stops_with_the_job(admin):
    job = seed_site(SMALL).job
    for state, is_polling in (("running", True), ("failed", False)):
        Job.objects.filter(pk=job.pk).update(state=state)
        assert ("hx-trigger" in fetch_fragment(admin, job.get_absolute_url())) == is_polling


@pytest.mark.slow
def test_fragment_includes_slow_figures(admin, monkeypatch):
    site = seed_site(SMALL)
    monkeypatch.setattr(summaries, "QUICK_PARTICIPANTS", 1)
    study, report = f"/studies/{site.study.pk}/", f"/experiments/{site.experiment.pk}/report/"
    for url in (
        "/sources/",
        f"{study}results/",
        f"{study}agreement/",
        report,
        f"{report}?study={site.study.pk}",
    ):
        assert 'id="load-figures"' in admin.get(url, headers={"Accept": BROWSER}).text, url
        assert "…" not in fetch_fragment(admin, url), url


def test_fragment_does_not_extend_the_session(admin):
    expiry = timezone.now() + timedelta(minutes=1)
    Session.objects.update(expire_date=expiry)
    fetch_fragment(admin, "/jobs/")
    assert Session.objects.get().expire_date == expiry


@pytest.mark.slow
def test_rater_and_phone_pages_do_not_load_htmx():
    site = seed_site(SMALL)
    rater = create_client(site.assignment.rater)
    assert "htmx" in create_client(site.staff).get("/visits/").text
    for url in ("/review/", site.assignment.get_absolute_url(), f"/collect/{site.registration.token}/"):
        response = rater.get(url)
        assert (response.status_code, "htmx" in response.text) == (200, False), url
