"""Query counts and reports on a site that has rows in every get_rows."""

import shutil
from dataclasses import replace

import pytest
from django.core.cache import cache
from django.db import connection
from django.test.utils import CaptureQueriesContext

from reviewapp.models import Visit
from tests import routes
from tests.full_site import SMALL, seed_site


def count_queries_by_page(site):
    counts = {}
    for name, client, url in routes.list_get_requests(site):
        routes.fetch_page(client, url)  # some write an audit row the first time
        cache.clear()
        with CaptureQueriesContext(connection) as queries:
            routes.fetch_page(client, url)
        counts[name] = len(queries)
    return counts


@pytest.mark.slow
def test_page_query_count_is_constant(service):
    """Exports query once per batch, and both sites are smaller than one batch."""
    small = count_queries_by_page(seed_site(SMALL, "small"))
    large = count_queries_by_page(seed_site(replace(SMALL, times=0.06, raters=3, seeds=2), "large"))
    assert {name: (small[name], count) for name, count in large.items() if count > small[name]} == {}


def test_query_count_ignores_study_count(corpus, create_pilot_study, sign_in, post_answers):
    def count_queries(assignment):
        client = sign_in(assignment.rater)
        with CaptureQueriesContext(connection) as queries:
            for url in (
                "/",
                "/review/",
                *(assignment.get_absolute_url() + suffix for suffix in ("", "following")),
            ):
                assert client.get(url).status_code in (200, 302)
            assert post_answers(assignment, step=1, client=client).json()["ahead"]
        return len(queries)

    first, second = (
        create_pilot_study(corpus, name, blinded=True).cases.first().assignments.get() for name in "ab"
    )
    small = count_queries(first)
    for name in "cde":
        create_pilot_study(corpus, name, blinded=True)
    assert count_queries(second) == small


@pytest.mark.slow
def test_every_route_has_a_permission_check(monkeypatch):
    monkeypatch.setattr(routes, "STAFF", routes.STAFF.replace("/visits/new/", ""))
    with pytest.raises(AssertionError, match="visits/new/"):
        routes.list_get_requests(seed_site(SMALL))


@pytest.mark.slow
def test_report_reflects_changed_rows(admin):
    site = seed_site(SMALL)

    def get_rows():
        return admin.get(f"/api/experiments/{site.experiment.pk}/report/").json()["classification"]["rows"]

    snapshots = [get_rows()]
    Visit.objects.filter(pk=site.recording.visit_id).update(label="")
    snapshots.append(get_rows())
    prediction = site.run.predictions.exclude(recording__visit__label="").earliest("pk")
    prediction.delete()
    prediction.label = ""
    prediction.save()  # inserts a new row, as a retry does
    snapshots.append(get_rows())
    assert snapshots[0] != snapshots[1] != snapshots[2]


@pytest.mark.slow
def test_report_has_a_section_per_study(admin):
    site = seed_site(SMALL)
    report, card = f"/experiments/{site.experiment.pk}/report/", f'id="ratings-{site.study.pk}"'
    assert f'href="?study={site.study.pk}"' in admin.get(report).text
    assert card in admin.get(report, {"study": site.study.pk}).text
    assert b"Clinical relevance" in admin.get(f"{report}en/ratings-{site.study.pk}.csv").getvalue()


def test_deleted_weights_show_an_error(admin):
    run = seed_site(SMALL).run
    shutil.rmtree(run.directory)
    assert "no longer in the data folder" in admin.get(f"/runs/{run.pk}/weights.zip", follow=True).text
    assert admin.get(f"/api/runs/{run.pk}/download/").status_code == 400
