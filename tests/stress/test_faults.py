"""Kill every job kind, a backup, a restore and a withdrawal while raters submit scores."""

import io
import itertools
import os
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from random import Random

import httpx2
import pytest
from PIL import Image

from modeling.pretrained.catalog import BERTSCORE_MODEL
from reviewapp.models import Job
from tests.fake_service import FakeService
from tests.stress import faults
from tests.stress.injection import FaultInjector
from tests.stress.scenarios import NEURAL_KINDS, Scenarios, check_media_files
from tests.stress.site import (
    PROJECT_DIRECTORY,
    check_ratings,
    count_rater_errors,
    repeat_in_threads,
    start_study_site,
)
from tests.stress.size import FULL

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and prlimit")]

DATABASES = ("sqlite", "postgresql")
COMMANDS = ("backup", "restore", "withdraw")
FULL_FAULT_COUNT = 100  # For each database.
MAX_RUN_COUNT = 12
# No scenario starts after this time. The final checks still run.
TIME_LIMIT_SECONDS = float(os.environ.get("STRESS_SECONDS", "inf"))


def plan_faults(database):
    """Return a list of (scenario name, faults). By default, each database takes half of the job kinds."""
    kill = faults.kill_process
    site_faults = [faults.kill_web_server, faults.fill_disk, faults.crash_broker]
    site_faults += [faults.crash_database] if database == "postgresql" else []
    if not FULL:
        middle = len(Job.Kind) // 2
        kinds = Job.Kind.values[:middle] if database == "sqlite" else Job.Kind.values[middle:]
        imports = (Job.Kind.IMPORT.value, [faults.kill_worker, *site_faults])
        return [imports, *((name, [kill]) for name in (*kinds, *COMMANDS))]
    fast_kinds = [kind for kind in Job.Kind.values if kind not in NEURAL_KINDS]
    command_kills = [(name, [kill] * 4) for name in COMMANDS]
    fast_kills = [(kind, [kill] * 3) for kind in fast_kinds]
    worker_kills = [(kind, [kill, faults.kill_worker, kill]) for kind in Job.Kind.values]
    plan = [*fast_kills, *command_kills, *worker_kills, *command_kills]
    planned_count = sum(len(scenario_faults) for _name, scenario_faults in plan)
    remaining_faults = itertools.islice(itertools.cycle(site_faults), FULL_FAULT_COUNT - planned_count)
    plan += zip(itertools.cycle(fast_kinds), map(list, itertools.batched(remaining_faults, 3, strict=False)))
    return sorted(plan, key=lambda scenario: scenario[0] in NEURAL_KINDS)  # The slowest come last.


@pytest.fixture(scope="module")
def models_directory(tmp_path_factory):
    """Return a directory that has a tiny random model under the name of the BERTScore model."""
    import torch
    import transformers

    directory = tmp_path_factory.mktemp("models")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"语句较短找词困难停顿"]
    tokenizer = transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
    tokenizer.model_max_length = 512
    tokenizer.save_pretrained(directory / BERTSCORE_MODEL)
    config = transformers.BertConfig(
        vocab_size=len(tokens),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.BertForPreTraining(config).save_pretrained(directory / BERTSCORE_MODEL)
    return directory


@pytest.fixture(params=DATABASES)
def site(request, tmp_path, models_directory):
    with (
        FakeService("openai") as service,
        start_study_site(
            tmp_path,
            request.param,
            rater_count=3,
            cases_per_rater=2,
            PYTHONPATH=os.pathsep.join(map(str, [faults.HOOKS_DIRECTORY, PROJECT_DIRECTORY])),
            STRESS_SITE_DIRECTORY=str(tmp_path),
            COGREVIEW_MODELS_DIR=str(models_directory),
            HF_HUB_OFFLINE="1",
            **service.environment(),
            **service.environment("COGREVIEW_ASR"),
        ) as site,
    ):
        site.database, site.breakpoint = request.param, faults.Breakpoint(tmp_path)
        site.random = Random(os.environ.get("STRESS_SEED", "") + request.param)
        yield site


def test_every_job_kind_has_a_scenario():
    assert [kind for kind in Job.Kind.values if not hasattr(Scenarios, f"run_{kind}")] == []


def test_nothing_is_lost_or_doubled(site, tiny_options, subtests):
    concurrent_job_ids, upload_statuses, picture_random = set(), Counter(), Random(0)

    def find_concurrent_attempts():
        time.sleep(0.3)
        command_lines = faults.list_process_tree(site.process.pid).values()
        attempts = {tuple(words[-3:-1]) for words in command_lines if "run_job" in words}
        attempt_counts = Counter(job_id for job_id, _attempt in attempts)
        concurrent_job_ids.update(job_id for job_id, count in attempt_counts.items() if count > 1)

    def upload_picture():
        picture = io.BytesIO()
        Image.frombytes("L", (128, 128), picture_random.randbytes(128 * 128)).save(picture, "PNG")
        with suppress(httpx2.TransportError):
            response = site.admin.post("/corpora/1/tasks/2/", files={"upload": ("p.png", picture.getvalue())})
            upload_statuses[response.status_code] += 1
        time.sleep(3)

    injector, plan, (reviser, *raters) = FaultInjector(site), plan_faults(site.database), site.raters
    scenarios = Scenarios(site, injector, reviser, tiny_options)
    reviser.rate_case(0)
    rating_loops = [partial(rater.rate_case, 0.6) for rater in raters]
    with repeat_in_threads(find_concurrent_attempts, upload_picture, *rating_loops):
        for name, scenario_faults in plan:
            if time.monotonic() - injector.start_time > TIME_LIMIT_SECONDS:
                break
            injector.pending_faults = list(scenario_faults)
            with subtests.test(name):
                for _run in range(MAX_RUN_COUNT):  # A run can finish before it reaches the breakpoint.
                    if injector.pending_faults:
                        getattr(scenarios, f"run_{name}")()
                assert injector.pending_faults == []
                assert name in {target for target, _fault in injector.fault_counts}
            injector.wait_for_submission()

    print(
        f"\n{site.database}: {injector.fault_counts.total()} faults",
        f"in {time.monotonic() - injector.start_time:.0f} s: {dict(injector.fault_counts)};",
        f"{check_ratings(site)} submissions; repeated requests: {dict(count_rater_errors(site))};",
        f"{check_media_files(site)} files; {scenarios.restored_count} restored sites;",
        f"job errors: {dict(injector.job_errors)}",
    )
    assert site.run_query("select kind, state, error from reviewapp_job where state != 'done'") == []
    assert not concurrent_job_ids
    assert set(count_rater_errors(site)) <= {"no response", 503, 507}
    assert set(upload_statuses) <= {302, 503, 507}
    assert not [error for error in injector.job_errors if "unexpected error" in error]
