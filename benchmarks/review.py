"""Latency and throughput of a review study, in CogReview and in its alternatives."""

import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.results import build_result
from benchmarks.sites import SITES
from benchmarks.sites.base import Site, get_expected_scores
from benchmarks.sites.cogreview import CogReview
from tests.files import read_csv

CASE_COUNT, RATER_COUNT, STEP_COUNT, OPEN_COUNT, EXPORT_COUNT = 327, 5, 60, 15, 3

# Runs in every page. After a load or a click, it polls for the first frame with a new case whose audio can
# play. It then stops, because polling would force the browser to draw frames.
# The click's time is kept in sessionStorage, because Potato loads a new page for each case.
LATENCY_SCRIPT = """
const now = () => performance.timeOrigin + performance.now();
function poll() {
  const caseId = %(case)s;
  if (!caseId || caseId === sessionStorage.caseId || !(%(playable)s)) return requestAnimationFrame(poll);
  sessionStorage.caseId = caseId;
  const startTime = Number(sessionStorage.startTime || performance.timeOrigin);
  setTimeout(() => { sessionStorage.latency = now() - startTime; });  // once that frame has been painted
}
addEventListener("click", ({ target }) => {
  if (!target.closest("%(next)s")) return;
  sessionStorage.startTime = now();
  requestAnimationFrame(poll);
}, true);
poll();
performance.setResourceTimingBufferSize(10000);
"""
SUBMIT_DURATIONS_SCRIPT = (
    "performance.getEntries().filter(({ name }) => name.endsWith('/submit')).map((row) => row.duration)"
)


def measure_next_case(data: Path) -> dict:
    """Also report the duration of CogReview's submit request, which runs after the next case is painted."""
    submit_durations: list[float] = []

    def measure_site(site: Site) -> float:
        with _launch_chromium() as browser:
            page, latencies, rng = _open_page(browser, site, site.sign_in(0).cookies), [], Random(0)
            _read_latency(page)
            for _step in range(STEP_COUNT):
                site.enter_scores(page)
                page.hover(site.NEXT)
                page.wait_for_timeout(1000)  # far less than a rater takes
                page.mouse.down()
                page.wait_for_timeout(rng.uniform(60, 120))  # so the click falls anywhere in a frame
                page.mouse.up()
                latencies.append(_read_latency(page))
            page.wait_for_timeout(1000)
            submit_durations.extend(page.evaluate(SUBMIT_DURATIONS_SCRIPT))
        _check_stored(site, STEP_COUNT)
        return float(np.percentile(latencies, 95))

    result = _compare_sites("next-case", "ms at p95", measure_site, data, CASE_COUNT, RATER_COUNT)
    return result | {"our_save": float(np.percentile(submit_durations, 95))}


def measure_first_open(data: Path) -> dict:
    def measure_site(site: Site) -> float:
        cookies, latencies = site.sign_in(0).cookies, []
        with _launch_chromium() as browser:
            for _opening in range(OPEN_COUNT):
                latencies.append(_read_latency(page := _open_page(browser, site, cookies)))
                page.context.close()
        return statistics.median(latencies)

    return _compare_sites("first-open", "ms, median", measure_site, data, CASE_COUNT, RATER_COUNT)


def measure_throughput(data: Path) -> dict:
    rater_count, cases_per_rater = 10, 30

    def measure_site(site: Site) -> float:
        iterators = [
            islice(site.rate_cases(site.sign_in(number)), cases_per_rater) for number in range(rater_count)
        ]
        with ThreadPoolExecutor(rater_count) as pool:
            start_time = time.perf_counter()
            list(pool.map(list, iterators))
            seconds = time.perf_counter() - start_time
        _check_stored(site, rater_count * cases_per_rater)
        return rater_count * cases_per_rater / seconds

    return _compare_sites(
        "raters", "cases a second", measure_site, data, CASE_COUNT, rater_count, more_is_better=True
    )


def measure_export(data: Path) -> dict:
    """Potato's file holds no texts and Label Studio's does, so CogReview's is timed in both forms."""
    cases, sizes, with_texts = 10_000, {}, {}

    def time_download(site: Site, name: str, download: Callable[[], tuple[float, bytes]]) -> float:
        times, tables = zip(*(download() for _repeat in range(EXPORT_COUNT)), strict=True)
        assert sorted(site.parse_scores(read_csv(tables[0]))) == [
            (n, get_expected_scores(n)) for n in range(cases)
        ]
        sizes[name] = len(tables[0])
        return statistics.median(times)

    def measure_site(site: Site) -> float:
        site.rate_all()
        if isinstance(site, CogReview):
            name = "CogReview with texts"
            with_texts[name] = time_download(site, name, partial(site.export_csv, "ratings"))
        return time_download(site, site.NAME, site.export_csv)

    # No export contains audio, so one second of it is enough.
    result = _compare_sites("export", "s, median", measure_site, data, cases, RATER_COUNT, 1)
    return result | {"beside": result["beside"] | with_texts, "bytes": sizes}


def _compare_sites(
    name: str, unit: str, measure_site: Callable[[Site], float], *study: Any, **options: bool
) -> dict:
    values = {}
    for site_class in SITES:
        with site_class(*study) as site:
            values[site.NAME] = measure_site(site)
    cogreview, baseline, *others = values
    beside = {other: values[other] for other in others}
    return build_result(name, values[cogreview], values[baseline], unit, **options) | {"beside": beside}


def _check_stored(site: Site, count: int) -> None:
    assert [scores for _case, scores in site.read_stored_scores()] == [(4, 4, 4, 4)] * count


@contextmanager
def _launch_chromium() -> Iterator[Browser]:
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch_server(
            executable_path=shutil.which("chromium"), args=[only_loopback]
        )


def _open_page(browser: Browser, site: Site, cookies: Any) -> Page:
    context = browser.new_context(base_url=site.url, viewport={"width": 1366, "height": 768})
    context.add_cookies(
        [{"name": cookie.name, "value": cookie.value, "url": site.url} for cookie in cookies.jar]
    )
    context.add_init_script(
        LATENCY_SCRIPT % {"next": site.NEXT, "case": site.CASE, "playable": site.PLAYABLE}
    )
    page = context.new_page()
    if site.BLOCKED:  # not through `page.route`, which turns the browser's cache off
        devtools = context.new_cdp_session(page)
        devtools.send("Network.enable")
        devtools.send("Network.setBlockedURLs", {"urls": list(site.BLOCKED)})
    page.wait_for_timeout(500)  # for the browser to finish opening its window
    page.goto(site.START)
    return page


def _read_latency(page: Page) -> float:
    page.wait_for_timeout(100)  # Polling immediately would compete with the page for CPU.
    page.wait_for_function("() => sessionStorage.latency", polling=100)
    return page.evaluate(
        "() => { const ms = Number(sessionStorage.latency); delete sessionStorage.latency; return ms; }"
    )
