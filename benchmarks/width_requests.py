"""The part of `benchmarks.width` that runs inside Django."""

import os
from collections.abc import Callable, Container, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any

from django.core.cache import cache
from django.core.management import call_command
from django.db import connection, transaction

from reviewapp.experiments import reports
from reviewapp.models import Rating
from reviewapp.server import webserver
from reviewapp.studies.rubric import DEFAULT_CRITERIA
from tests.fake_service import FakeService
from tests.files import read_csv, write_manifest, write_wav
from tests.full_site import Size, seed_site
from tests.routes import BROWSER, create_client, fetch_fragment, fetch_page, has_fragment, list_get_requests

Clock = Callable[[], float]


def run_benchmark(times: int, seconds: int, projects: int, directory: Path, clock: Clock) -> None:
    call_command("migrate", verbosity=0)
    site = seed_site(Size(times, seconds))
    for number in range(1, projects):
        seed_site(Size(times, seconds), f"other{number}")
    pages = list_get_requests(site)
    webserver.tune_garbage_collector()  # as `serve` does
    with FakeService() as service:  # it is never called, but with one, pages count the calls that a job needs
        os.environ |= service.environment()
        rows = [
            (*time_request(request, clock), name)
            for name, request in chain(iter_get_requests(site, pages), iter_post_requests(site))
        ]
    for first, again, queries, name in sorted(rows, reverse=True):
        print(f"{first * 1000:8.0f} {again * 1000:8.0f} {queries:8}  {name}", flush=True)
    write_inputs(site, directory)


def time_request(request: Callable[[], Any], clock: Clock) -> tuple[float, float, int]:
    queries = []

    def count_query(execute: Callable[..., Any], *query: Any) -> Any:
        queries.append(None)
        return execute(*query)

    def time_once() -> float:
        queries.clear()
        start_time = clock()
        request()
        return clock() - start_time

    with connection.execute_wrapper(count_query):
        first = time_once()
        return first, median(time_once() for _time in range(3 if first < 0.5 else 1)), len(queries)


def iter_get_requests(
    site: Any, pages: list[tuple[str, Any, str]]
) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Yield a browser's request for each page, then htmx's request for its fragment, if it has one."""
    for name, client, url in pages:
        yield name, partial(fetch_page, client, url, BROWSER)
        if has_fragment(client, url):
            purpose = "slow figures" if fetch_page(client, url, BROWSER) else "fragment"
            yield f"{name} ({purpose})", partial(fetch_fragment, client, url)
    cache.clear()
    reports.precompute_reports(site.run.job)
    report = partial(
        fetch_page, create_client(site.admin), f"/experiments/{site.experiment.pk}/report/", BROWSER
    )
    yield "/experiments/{experiment}/report/ (as its last job left it)", report
    assert not report()


def iter_post_requests(site: Any) -> Iterator[tuple[str, Callable[[], None]]]:
    """Yield the POST requests whose cost grows with the site. Each is rolled back, so none syncs to disk."""
    admin, names = create_client(site.admin), [rater.username for rater in site.raters]
    study = {
        "name": "new",
        "splits": [{"corpus": corpus.name, "split": "test"} for corpus in site.corpora[:2]],
        "arms": [{"source": source.name} for source in (site.teacher, site.model)],
        "raters": names,
        "overlap": 20,
    }
    changes = {
        "studies/": study,
        "studies/{unopened}/open/": {},
        "studies/{unopened}/move/": {"leaver": names[0], "raters": names[1:]},
        "studies/{study}/close/": {},
        "screenings/visit/": {"run": site.run.pk, "corpus": site.corpus.name, "participant": "te0000"},
        "runs/{run}/generate/": {"corpus": site.corpus.name},
    }
    for name, data in changes.items():
        url = "/api/" + name.format(unopened=site.unopened.pk, study=site.study.pk, run=site.run.pk)
        yield (
            f"POST /api/{name}",
            partial(post_and_roll_back, admin, url, data, content_type="application/json"),
        )
    page = {
        "name": "new",
        "splits": [f"{corpus.pk}:test" for corpus in site.corpora[:2]],
        "raters": [rater.pk for rater in site.raters],
        "overlap": 20,
        "seed": 42,
        **{
            f"position-{source.pk}": position for position, source in enumerate((site.teacher, site.model), 1)
        },
        **{"criteria-TOTAL_FORMS": 2, "criteria-INITIAL_FORMS": 2},
        **{
            f"criteria-{index}-{key}": value
            for index, criterion in enumerate(DEFAULT_CRITERIA)
            for key, value in criterion.items()
        },
    }
    yield "POST /studies/new/", partial(post_and_roll_back, admin, "/studies/new/", page, expected=(302,))
    form = {f"score-{arm}-{key}": 4 for arm in (1, 2) for key in ("relevance", "faithfulness")}
    form |= {"tab": "benchmark", "sequence": 1, "base": "", "seconds": 1}
    for action in ("draft", "submit"):
        url = site.assignment.get_absolute_url() + action
        yield (
            f"POST /review/{{case}}/{action}",
            partial(post_and_roll_back, create_client(site.assignment.rater), url, form),
        )


def post_and_roll_back(
    client: Any, url: str, data: dict, expected: Container[int] = range(200, 300), **options: str
) -> None:
    with transaction.atomic():
        response = client.post(url, data, **options)
        assert response.status_code in expected, (url, response.text)
        transaction.set_rollback(True)


def write_inputs(site: Any, directory: Path) -> None:
    """Write the input files of the commands."""
    predictions = create_client(site.admin).get(f"/runs/{site.run.pk}/predictions.csv")
    three_classes = [row for row in read_csv(predictions.getvalue()) if row["p_mci"]]
    write_manifest(directory, three_classes, "predictions.csv")
    rating_rows = Rating.objects.filter(arm__study=site.study, criterion__key="relevance").values_list(
        "submission__assignment__case", "arm", "submission__assignment__rater", "score"
    )
    ratings = [
        {"item": f"{case}-{arm}", "rater": rater, "score": score} for case, arm, rater, score in rating_rows
    ]
    write_manifest(directory, ratings, "ratings.csv")
    write_wav(directory / "one/new.wav", site.size.seconds)
    write_manifest(directory / "one", [{"participant_id": "new", "audio": "new.wav", "task": "PR"}])
