import io
import itertools
import json

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from reviewapp.accounts.services.users import create_user
from reviewapp.jobs.runner import execute_job
from reviewapp.jobs.services import claim_job
from reviewapp.models import Corpus, Job, Source, User
from reviewapp.studies.services import studies
from tests.fake_service import FakeService
from tests.files import build_corpus_rows, write_manifest


@pytest.fixture(autouse=True)
def site(transactional_db, settings, tmp_path_factory):
    for name in ("MEDIA_ROOT", "UPLOADS_DIR", "RUNS_DIR"):
        setattr(settings, name, tmp_path_factory.mktemp(name))
    settings.CACHES = {
        "default": settings.CACHES["default"] | {"LOCATION": tmp_path_factory.mktemp("figures")}
    }


@pytest.fixture
def run_command():
    """Run a command with --json. A CommandError's message is added to the result as `error_message`."""

    def run(*arguments):
        output, failure = io.StringIO(), {}
        try:
            call_command(*map(str, arguments), "--json", stdout=output, verbosity=0)
        except CommandError as error:
            failure = {"error_message": str(error)}
        return json.loads(output.getvalue() or "{}") | failure

    return run


@pytest.fixture
def run_queued_jobs():
    """Run the queued jobs in this process, and return the newest job."""

    def run():
        while job := Job.objects.filter(state="queued").last():
            execute_job(claim_job(job.pk))
        return Job.objects.first()

    return run


@pytest.fixture
def sign_in():
    def client_of(user):
        client = Client()
        client.force_login(user)
        return client

    return client_of


@pytest.fixture
def admin(sign_in):
    return sign_in(create_user(username="boss", role=User.Role.ADMIN, password="x", actor=None))


@pytest.fixture
def raters():
    return [
        create_user(username=name, role=User.Role.RATER, password="x", actor=None) for name in ("li", "wang")
    ]


@pytest.fixture
def import_rows(run_command, tmp_path):
    def load(rows, name="clinic", *options):
        result = run_command("import_corpus", write_manifest(tmp_path / name, rows), "--name", name, *options)
        assert result["problems"] == []
        return Corpus.objects.get(name=name)

    return load


@pytest.fixture
def corpus(import_rows):
    return import_rows(build_corpus_rows())


@pytest.fixture
def create_pilot_study(raters):
    def create(corpus, name="pilot", opened=True, **options):
        arms = [(Source.objects.get(name="teacher"), True), (Source.objects.get(name="model"), False)]
        usual = {"splits": [(corpus, "test")], "arms": arms, "raters": raters}
        study = studies.create_study(name=name, actor=None, **usual | options)
        if opened:
            studies.open_study(study=study, actor=None)
        return study

    return create


@pytest.fixture
def study(corpus, create_pilot_study):
    return create_pilot_study(corpus)


@pytest.fixture
def post_answers(sign_in):
    """Send a case's form as its rater's page does."""
    sequence = itertools.count(1)

    def send(assignment, scores="5432", action="submit", client=None, step=None, **fields):
        names = [f"score-{arm}-{key}" for arm in (1, 2) for key in ("relevance", "faithfulness")]
        form = {"tab": "firsttab", "sequence": next(sequence), "base": "", "seconds": 12.5}
        form |= dict(zip(names, scores, strict=False)) | {
            key if key == "flag_scope" else key.replace("_", "-"): value for key, value in fields.items()
        }
        url = assignment.get_absolute_url() + (f"{step}/" if step else "") + action
        return (client or sign_in(assignment.rater)).post(url, form)

    return send


@pytest.fixture
def service(monkeypatch):
    """One fake serves every use, a request at a time, so that scripted failures meet known recordings."""
    with FakeService() as fake:
        for prefix in ("COGREVIEW_LLM", "COGREVIEW_ASR"):
            for name, value in (fake.environment(prefix) | {f"{prefix}_CONCURRENCY": "1"}).items():
                monkeypatch.setenv(name, value)
        yield fake
