import json
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import httpx2

from benchmarks.sites.base import EXPLANATION, Scores, Site, get_expected_scores
from tests.files import write_manifest
from tests.server import Server

FIELDS = [f"score-{arm}-{key}" for arm in (1, 2) for key in ("relevance", "faithfulness")]
VISIBLE_CASE = ".case:not([hidden])"

STUDY = """
from reviewapp.accounts.services.users import create_user
from reviewapp.studies.services import studies
create_user(username="admin", role="admin", password="x", actor=None)
raters = [create_user(username=f"r{n}", role="rater", password="x", actor=None) for n in range(%d)]
arms = [(source, source.name == "a") for source in Source.objects.all()]
splits = [(Corpus.objects.get(), "test")]
study = studies.create_study(name="s", splits=splits, arms=arms, raters=raters, actor=None)
studies.open_study(study=study, actor=None)
"""
RATE_ALL = """
import json
from reviewapp.studies.review.blinding import get_review_content
from reviewapp.studies.review.services import Edit, submit_answers
answers = json.load(open(%r))
for assignment in Assignment.objects.select_related("rater", "case__recording"):
    edit = Edit(answers[int(assignment.case.recording.code)], 30, "benchmark", 1, "", "1" * 100)
    submit_answers(content=get_review_content(assignment.rater, assignment.public_id), edit=edit)
"""


class CogReview(Site):
    NAME, START, NEXT = "CogReview", "/", f"{VISIBLE_CASE} .submit"
    CASE = f"document.querySelector('{VISIBLE_CASE}')?.dataset.id"
    PLAYABLE = f"document.querySelector('{VISIBLE_CASE} audio')?.readyState >= 3"

    def start_server(self, transcript: str) -> None:
        self.server = self.resources.enter_context(Server(self.directory))
        self.url = self.server.url
        common_data = {"task": "PR", "split": "test", "label": "HC", "transcript": transcript}
        common_data |= {"explanation:a": EXPLANATION, "explanation:b": EXPLANATION}
        rows = [
            common_data | {"recording_id": number, "participant_id": number // 4, "audio": f"{number}.mp3"}
            for number in range(self.cases)
        ]
        self.server.run_command(
            "import_corpus", write_manifest(self.directory / "media", rows), "--name", "c"
        )
        self.server.run_command("shell", "-c", STUDY % self.raters)

    def sign_in(self, rater: int) -> httpx2.Client:
        return self.server.create_client(f"r{rater}")

    def enter_scores(self, page: Any) -> None:
        page.keyboard.type("4444")

    def rate_cases(self, client: httpx2.Client) -> Iterator[None]:
        case = client.get("/").headers["Location"]
        form = dict.fromkeys(FIELDS, 4) | {"revision-1": EXPLANATION, "tab": "benchmark", "sequence": 1}
        ahead = client.get(case + "following").raise_for_status().text
        while case:
            data = form | {"base": "", "seconds": 1, "loaded": re.findall(r'data-id="(.+?)"', ahead or "")}
            response = client.post(case + "submit", data=data).raise_for_status().json()
            case, ahead = response["next"] and f"/review/{response['next']}/", response["ahead"]
            yield

    def rate_all(self) -> None:
        answers = [
            dict(zip(FIELDS, map(str, get_expected_scores(n)), strict=True)) for n in range(self.cases)
        ]
        (path := self.directory / "answers.json").write_text(json.dumps(answers))
        self.server.run_command("shell", "-c", RATE_ALL % str(path))

    def export_csv(self, name: str = "scores") -> tuple[float, bytes]:
        """Export `name`. The default has ids and scores without texts, like Potato's file."""
        admin = self.server.create_client("admin")
        start_time = time.perf_counter()
        table = admin.get(f"/studies/1/{name}.csv").raise_for_status().content
        return time.perf_counter() - start_time, table

    def parse_scores(self, rows: list[dict[str, str]]) -> list[tuple[int, Scores]]:
        scores: dict[int, Scores] = defaultdict(tuple)
        for row in rows:
            scores[int(row["recording_id"])] += (int(row["relevance"]), int(row["faithfulness"]))
        return list(scores.items())
