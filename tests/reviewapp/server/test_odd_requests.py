"""No 500 response to requests generated from the OpenAPI schema, or to edge-case values on any page."""

import json
import re
import traceback
from copy import deepcopy
from html import unescape
from random import Random

import pytest
import schemathesis
from django.core.signals import got_request_exception
from django.core.wsgi import get_wsgi_application
from django.db import transaction
from hypothesis import HealthCheck, Phase, given, settings, strategies
from schemathesis import GenerationMode

from modeling.pretrained import hub
from modeling.settings import Settings
from reviewapp.accounts.services.users import issue_token
from reviewapp.models import Assignment, Source, User
from reviewapp.server import rate_limit
from reviewapp.training.queries.datasets import CorpusSubset
from reviewapp.training.services import runs
from tests.files import build_corpus_rows
from tests.routes import build_route_urls
from tests.stress.size import FULL

HUGE_NUMBER = "9" * 30
EDGE_VALUES = [
    "",
    "\0",
    "-1",
    "0",
    "1",
    HUGE_NUMBER,
    "9" * 5000,
    "²",
    "nan",
    "1e999",
    "..",
    "字" * 300,
    "0001-01-01",
]
EDGE_JSON_VALUES = [
    *("null", "true", "-1", HUGE_NUMBER, "9" * 5000, "1e999", "1.5", '""', '"\\u0000"', '"\\ud800"', '"²"'),
    *("[]", "{}", "[null]", "[[1]]", '{"a": {}}', f'"{"x" * 5000}"', "[" * 5000 + "]" * 5000),
]
VALID_BODIES = {
    "corpora/1/split": {"scope": "everyone", "test": 20, "dev": 20, "seed": 1},
    "corpora/1/transcribe": {"model": "m", "remote": False},
    "corpora/1/teach": {"source_name": "s"},
    "sources/1/saw_label": {"saw_label": True},
    "studies": {
        "name": "n",
        "splits": [{"corpus": "clinic", "split": "test"}],
        "arms": [{"source": "teacher", "revisable": True}],
        "raters": ["li", "wang"],
        "criteria": [{"key": "k", "name": "n", "name_en": "n", "rubric": "r", "rubric_en": "r"}],
        "seed": 1,
        "overlap": 50,
        "raters_per_shared_case": 2,
    },
    "studies/1/move": {"leaver": "li", "raters": ["wang"]},
    "runs": {"corpora": ["clinic"], "targets": "teacher", "seed": 1, "epochs": 1, "rank": 1, "alpha": 1},
    "runs/1/generate": {"corpus": "clinic", "source_name": "s", "max_new_tokens": 5},
    "experiments": {
        "name": "e",
        "preset": "ablation",
        "corpora": ["clinic:AFT"],
        "targets": "teacher",
        "seeds": [42],
        "settings": {"epochs": 1, "learning_rate": 0.1, "schedule": "constant"},
        "models": {"compact": {}},
    },
    "screenings/visit": {"run": 1, "corpus": "clinic", "participant": "SECRET000"},
    "withdrawals": {"corpus": "clinic", "participant": "SECRET000"},
}
FORM = re.compile(r"<form\b([^>]*)>(.*?)</form>", re.DOTALL)
CONTROL = re.compile(r"<(?:input|button|textarea)\b[^>]*>|<select\b.*?</select>", re.DOTALL)


@pytest.fixture(autouse=True)
def assert_no_exceptions(import_rows, create_pilot_study, post_answers, admin, monkeypatch):
    """Populate the database, and fail the test with each distinct unhandled exception of a request."""
    # Generated model names must not cause requests to the hub.
    monkeypatch.setattr(hub, "_is_on_hub", lambda name: True)
    monkeypatch.setattr(rate_limit, "WINDOW_SECONDS", 0)
    corpus = import_rows(build_corpus_rows(3) + build_corpus_rows(6, split="train", first=3))
    create_pilot_study(corpus)
    create_pilot_study(corpus, "not open", opened=False)
    post_answers(Assignment.objects.first(), revision_1="改过的解释")
    runs.start_training(
        subsets=[CorpusSubset.parse("clinic")],
        settings=Settings(),
        targets=Source.objects.get(name="teacher"),
        actor=None,
    )
    exceptions = {}

    def record_exception(request, **_signal):
        lines = traceback.format_exc().splitlines()
        project_frames = [line for line in lines if re.search("/(reviewapp|modeling)/", line)]
        exceptions.setdefault(
            (*project_frames[-1:], lines[-1][:100]), request and request.get_full_path()[:100]
        )

    got_request_exception.connect(record_exception)
    admin.raise_request_exception = False
    yield
    got_request_exception.disconnect(record_exception)
    assert not exceptions, "\n".join(map(str, exceptions.items()))


def send_requests(client, requests):
    """Send `requests`, or 150 of them unless FULL, rolling back after each. Return the status codes."""
    requests, cookies = list(requests), deepcopy(client.cookies)
    print(f"{len(requests)} requests")
    statuses = set()
    for method, url, *rest in requests if FULL else Random(0).sample(requests, 150):
        with transaction.atomic():
            statuses.add((response := getattr(client, method)(url, *rest)).status_code)
            response.getvalue()
            transaction.set_rollback(True)
        client.cookies = deepcopy(cookies)
    return statuses


def list_urls(number=1):
    case = Assignment.objects.first()
    names = {"case": case.public_id, "public_id": case.case.recording.public_id, "extension": "csv"}
    numbers = dict.fromkeys(("pk", "task_pk", "step", "rater"), number)
    return sorted(build_route_urls(**names, **numbers))


def get_attribute(name, tag):
    match = re.search(rf'\s{name}="([^"]*)"', tag)
    return unescape(match[1]) if match else ""


def generate_mutations(value):
    """Yield JSON texts of `value`, each with one element replaced by an edge-case value."""
    yield from EDGE_JSON_VALUES
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            template = deepcopy(value)
            template[key] = "PLACEHOLDER"
            yield from (
                json.dumps(template).replace('"PLACEHOLDER"', text) for text in generate_mutations(value[key])
            )


@pytest.mark.slow
def test_requests_generated_from_schema(admin):
    token = issue_token(user=User.objects.get(username="boss"), actor=None)
    schema = schemathesis.openapi.from_dict(admin.get("/api/schema/").json())
    schema.app, statuses = get_wsgi_application(), []
    for operation in (result.ok() for result in schema.get_all_operations()):
        cases = strategies.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

        @settings(
            max_examples=20 if FULL else 2,
            derandomize=True,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(cases, strategies.booleans())
        def send_case(case, exists):
            if exists and "id" in case.path_parameters:
                case.path_parameters["id"] = 1
            headers = {"Authorization": f"Token {token}"}
            statuses.append(case.call(app=schema.app, headers=headers).status_code)

        send_case()
    print(f"{len(statuses)} requests")
    assert {200, 400, 404} <= set(statuses) and max(statuses) < 500


@pytest.mark.slow
def test_edge_values_in_json_bodies(admin):
    requests = [
        ("post", f"/api/{path}/", text, "application/json")
        for path, body in VALID_BODIES.items()
        for text in generate_mutations(body)
    ]
    assert 400 in send_requests(admin, requests)


def test_edge_values_in_urls(admin):
    urls = {url for number in ("0", HUGE_NUMBER, "abc", "²", "%00") for url in list_urls(number)}
    urls |= {
        f"{url}?page={number}&page_size={number}"
        for url in list_urls()
        for number in (HUGE_NUMBER, "²", "-1")
    }
    assert {200, 404} <= send_requests(
        admin, [(method, url) for url in sorted(urls) for method in ("get", "post")]
    )


@pytest.mark.slow
def test_edge_values_in_forms(admin):
    forms = {}
    for url in [*list_urls(), "/studies/2/", "/studies/2/practice/"]:
        for head, body in FORM.findall(admin.get(url).getvalue().decode(errors="ignore")):
            controls = [tag for tag in CONTROL.findall(body) if get_attribute("name", tag)]
            fields = {get_attribute("name", tag): get_attribute("value", tag) or "1" for tag in controls}
            forms[get_attribute("method", head) or "get", get_attribute("action", head) or url, *fields] = (
                fields
            )
    requests = [
        (method, url.partition("#")[0], fields | {name: value})
        for (method, url, *_names), fields in forms.items()
        for name in fields
        for value in EDGE_VALUES
        if name != "csrfmiddlewaretoken"
    ]
    assert {200, 302} <= send_requests(admin, requests)


@pytest.mark.slow
def test_edge_values_in_submissions(post_answers):
    case = Assignment.objects.filter(case__study__state="open").last()
    names = ("tab", "sequence", "base", "seconds", "played", "flagged", "reason", "revision_1", "marks_1")
    for name in names:
        for value in EDGE_VALUES if FULL else EDGE_VALUES[:6]:
            assert post_answers(case, **{name: value}).status_code in (200, 409, 422)
