"""A browser loads slow figures in a second request. Other clients receive them in the first response."""

import re

import pytest
from django.core.cache.backends.filebased import FileBasedCache

from reviewapp.core import result_cache
from reviewapp.experiments import reports
from reviewapp.models import Job, Transcript, Visit
from reviewapp.studies.results.queries import summaries
from tests.full_site import SMALL, seed_site
from tests.routes import BROWSER
from tests.server import Server

PENDING = 'class="notice pending"'


@pytest.fixture
def populated_site():
    return seed_site(SMALL)


@pytest.fixture
def get_browser_html(admin):
    return lambda url: admin.get(url, headers={"Accept": BROWSER}).text


@pytest.fixture
def report(populated_site):
    return f"/experiments/{populated_site.experiment.pk}/report/"


@pytest.mark.slow
@pytest.mark.parametrize("tab", ["results/", "results/?by=task", "agreement/"])
def test_large_study_defers_only_intervals(populated_site, admin, get_browser_html, monkeypatch, tab):
    url = f"/studies/{populated_site.study.pk}/{tab}"
    assert PENDING not in get_browser_html(url)
    monkeypatch.setattr(summaries, "QUICK_PARTICIPANTS", 1)
    initial_html, complete_html = get_browser_html(url), admin.get(url).text
    assert (PENDING in initial_html, PENDING in complete_html) == (True, False)
    figures, intervals = re.compile(r"<b>[-\d.%]+</b>"), re.compile(r"\d – -?\d|\[-?\d")
    assert figures.findall(initial_html) == figures.findall(complete_html) != []
    assert (bool(intervals.search(initial_html)), bool(intervals.search(complete_html))) == (False, True)


@pytest.mark.slow
def test_label_change_invalidates_report(populated_site, admin, get_browser_html, report):
    assert 'id="classification"' not in get_browser_html(report)
    assert 'id="classification"' in admin.get(report).text
    assert 'id="classification"' in get_browser_html(report)
    Visit.objects.filter(pk=populated_site.recording.visit_id).update(label="AD")
    assert 'id="classification"' not in get_browser_html(report)


@pytest.mark.slow
def test_only_last_job_precomputes_report(populated_site, get_browser_html, report):
    other = (
        Job.objects.filter(run__cells__experiment=populated_site.experiment)
        .exclude(pk=populated_site.run.job_id)
        .first()
    )
    for state, is_cached in (("running", False), ("done", True)):
        Job.objects.filter(pk=other.pk).update(state=state)
        reports.precompute_reports(populated_site.run.job)
        assert (PENDING not in get_browser_html(report)) == is_cached


@pytest.mark.slow
def test_upgrade_invalidates_cache(populated_site, admin, get_browser_html, report, monkeypatch):
    admin.get(report)
    monkeypatch.setattr(result_cache, "_hash_source_code", lambda: b"another release")
    assert PENDING in get_browser_html(report)


@pytest.mark.slow
def test_stale_cache_entries_are_replaced(populated_site, admin, get_browser_html, settings):
    for text in ("一", "二", "三"):
        Transcript.objects.filter(recording=populated_site.recording).update(text=text)
        assert PENDING in get_browser_html("/sources/")
        admin.get("/sources/")
        assert PENDING not in get_browser_html("/sources/")
        assert len(list(settings.CACHES["default"]["LOCATION"].iterdir())) == 2


@pytest.mark.slow
def test_truncated_cache_file_is_rewritten(admin, get_browser_html, report, settings):
    admin.get(report)
    for file in settings.CACHES["default"]["LOCATION"].iterdir():
        file.write_bytes(file.read_bytes()[:40])
    assert PENDING in get_browser_html(report)
    admin.get(report)
    assert PENDING not in get_browser_html(report)


@pytest.mark.slow
def test_new_database_clears_cache(tmp_path):
    site = Server(tmp_path, COGREVIEW_DATABASE_URL="")
    (figure := tmp_path / "data/figures/old.djcache").parent.mkdir(parents=True)
    for expected_exists in (False, True):
        figure.touch()
        site.run_command("migrate")
        assert figure.exists() == expected_exists


@pytest.mark.slow
def test_pending_interval_is_not_undefined(populated_site, get_browser_html, report, monkeypatch):
    monkeypatch.setattr(summaries, "QUICK_PARTICIPANTS", 1)
    initial_html = get_browser_html(f"{report}?study={populated_site.study.pk}")
    assert set(re.findall(r">\s*([…—])\s*</td>", initial_html)) == {"…"}
    assert "<svg" not in initial_html


@pytest.mark.slow
def test_report_renders_when_disk_is_full(populated_site, admin, report, monkeypatch):
    def raise_disk_full(*_arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(FileBasedCache, "_write_content", raise_disk_full)
    assert 'id="classification"' in admin.get(report).text
