"""A running site with an open study, and raters that record the submissions that the server acknowledged."""

import itertools
import json
import re
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from random import Random

import httpx2

from tests.server import Server
from tests.services import PostgreSQL, Redis

PROJECT_DIRECTORY = Path(__file__).parents[2]
SCORE_FIELDS = [f"score-{arm}-{key}" for arm in (1, 2) for key in ("relevance", "faithfulness")]
RATINGS_QUERY = """
select s.token, r.score from reviewapp_submission s left join reviewapp_rating r on r.submission_id = s.id
order by s.id, r.arm_id, r.criterion_id
"""


@contextmanager
def start_study_site(directory, database, *, rater_count, cases_per_rater, **environment):
    """Yield a `Server`. SQLite runs with the filesystem broker, and PostgreSQL with Redis."""
    with ExitStack() as stack:
        postgresql = redis = None
        if database == "postgresql":
            postgresql, redis = stack.enter_context(PostgreSQL()), stack.enter_context(Redis())
        site = Server(
            directory,
            COGREVIEW_DATABASE_URL=postgresql.url if postgresql else "",
            COGREVIEW_BROKER_URL=redis.url if redis else "",
            COGREVIEW_LANGUAGE="en",
            **{"PYTHONPATH": str(PROJECT_DIRECTORY)} | environment,
        )
        stack.enter_context(site)
        site.postgresql, site.redis = postgresql, redis
        case_urls = call_in_site(site, "create_open_study", str(directory), rater_count, cases_per_rater)
        site.admin = stack.enter_context(closing(site.create_client("admin")))
        site.raters = [
            Rater(stack.enter_context(closing(site.create_client(username))), username, urls)
            for username, urls in case_urls.items()
        ]
        yield site


def call_in_site(site, function_name, *arguments):
    """Call a function of `tests.stress.seeding` in a process with the site's settings. Return its result."""
    script = (
        f"import json; from tests.stress.seeding import {function_name}; "
        f"print(json.dumps({function_name}(*{arguments!r})))"
    )
    return json.loads(site.run_command("shell", "--no-imports", "-c", script).splitlines()[-1])


class Rater:
    """Sends the requests of the rating page and, like the page, repeats each until it succeeds."""

    def __init__(self, client, username, case_urls):
        self.client, self.username, self.case_urls = client, username, itertools.cycle(case_urls)
        self.sequence_numbers, self.random = itertools.count(1), Random(username)
        self.acknowledged_scores, self.error_counts, self.latencies = {}, Counter(), defaultdict(list)
        self.prefetched_html = None  # The next case, if the last response contained it.

    def rate_case(self, mean_delay_seconds, **fields):
        """Save two drafts of the next case and submit it. After the last case, amend the first."""
        case_url, form = next(self.case_urls), {"tab": self.username, "base": "", "seconds": 1, **fields}
        self.send_request(case_url, "audio")
        html = self.prefetched_html or self.send_request(case_url, "following").text
        form["loaded"] = re.findall(r'data-id="(.+?)"', html)
        for action in ("draft", "draft", "submit"):
            time.sleep(self.random.uniform(0, 2 * mean_delay_seconds))
            sequence = next(self.sequence_numbers)
            scores = [sequence // 5**index % 5 + 1 for index in range(len(SCORE_FIELDS))]
            form |= dict(zip(SCORE_FIELDS, scores, strict=True), sequence=sequence)
            body = self.send_request(case_url, action, form).json()
        assert body["submitted"]
        self.acknowledged_scores[body["version"]] = scores
        self.prefetched_html = body["ahead"]

    def send_request(self, case_url, action, form=None):
        deadline = time.monotonic() + 180
        while (start_time := time.monotonic()) < deadline:
            try:
                response = self.client.request("POST" if form else "GET", case_url + action, data=form)
            except httpx2.TransportError:
                self.error_counts["no response"] += 1
            else:
                if response.is_success:
                    self.latencies[action].append(time.monotonic() - start_time)
                    return response
                self.error_counts[response.status_code] += 1
            time.sleep(0.3)
        raise TimeoutError(f"{case_url}{action} failed for 180 s. Errors: {self.error_counts}")


@contextmanager
def repeat_in_threads(*functions):
    """Call each of `functions` in a loop in its own thread. On exit, wait for the current calls."""
    stop_event = threading.Event()

    def repeat_function(function):
        while not stop_event.is_set():
            function()

    with ThreadPoolExecutor(len(functions)) as pool:
        futures = [pool.submit(repeat_function, function) for function in functions]
        try:
            yield
        finally:
            stop_event.set()
    for future in futures:
        future.result()


def get_stored_scores(site):
    """Return the scores of each submission, by token."""
    scores = defaultdict(list)
    for token, score in site.run_query(RATINGS_QUERY):
        scores[token].append(score)
    return scores


def get_acknowledged_scores(site):
    return {
        token: scores for rater in site.raters for token, scores in rater.acknowledged_scores.copy().items()
    }


def check_ratings(site):
    """Assert that exactly the acknowledged submissions are stored, each once. Return their count."""
    stored_scores = get_stored_scores(site)
    assert stored_scores == get_acknowledged_scores(site)
    assert all(rater.acknowledged_scores for rater in site.raters)
    return len(stored_scores)


def count_rater_errors(site):
    return sum((rater.error_counts for rater in site.raters), Counter())
