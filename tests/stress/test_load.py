"""Many raters submit scores while a worker trains a model."""

import time
from functools import partial

import numpy as np
import pytest

from tests.services import wait_until
from tests.stress.site import check_ratings, count_rater_errors, repeat_in_threads, start_study_site
from tests.stress.size import FULL

pytestmark = pytest.mark.slow

RATER_COUNT, DURATION_SECONDS = (50, 60) if FULL else (8, 4)
TRAINING_JOB_QUERY = "select state, attempt, done from reviewapp_job where kind = 'train'"


@pytest.mark.parametrize("database", ["sqlite", "postgresql"] if FULL else ["sqlite"])
def test_no_errors_during_training(database, tmp_path, tiny_options):
    with start_study_site(
        tmp_path, database, rater_count=RATER_COUNT, cases_per_rater=6 if FULL else 2
    ) as site:
        site.run_command(
            "train", "--corpus", "c", "--targets", "teacher", "--epochs", 1000, "--queue", *tiny_options
        )
        wait_until(lambda: site.run_query("select 1 from reviewapp_run where history != '[]'"), 400)
        [(_state, _attempt, initial_step)] = site.run_query(TRAINING_JOB_QUERY)
        # A case has three delays, so at full size each rater submits about every five seconds.
        with repeat_in_threads(*(partial(rater.rate_case, 1.5 if FULL else 0.1) for rater in site.raters)):
            time.sleep(DURATION_SECONDS)
        [(state, attempt, final_step)] = site.run_query(TRAINING_JOB_QUERY)
        submission_count = check_ratings(site)

    request_count = sum(len(latencies) for rater in site.raters for latencies in rater.latencies.values())
    submit_latencies_ms = np.concatenate([rater.latencies["submit"] for rater in site.raters]) * 1000
    print(
        f"\n{database}: {RATER_COUNT} raters, {DURATION_SECONDS} s, {request_count} requests,",
        f"{submission_count} submissions, {final_step - initial_step} training steps;",
        "submit latency in ms (median, 95th percentile, maximum):",
        np.percentile(submit_latencies_ms, [50, 95, 100]).round(),
    )
    assert not count_rater_errors(site)
    assert "Traceback" not in site.log
    assert (state, attempt) == ("running", 1)
