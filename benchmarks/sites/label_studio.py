import json
import time
from collections.abc import Iterator
from typing import Any

import httpx2

from benchmarks.sites.base import (
    EXPLANATION,
    INSTRUCTION,
    SCALES,
    Scores,
    Site,
    get_expected_scores,
    install_package,
)
from tests.services import find_free_port

RATINGS = [f'<Rating name="{name}" toName="audio" maxRating="5" required="true"/>' for name in SCALES]
LAYOUT = """
<View style="display:flex">
  <View style="width:45%">
    <View className="case-id"><Header value="$case"/></View>
    <Audio name="audio" value="$audio" decoder="none"/>
    <Text name="transcript" value="$transcript"/><Text name="instruction" value="$instruction"/>
  </View>
  <View style="width:55%">
    <Text name="a" value="$a"/>{}{}<TextArea name="revision" toName="audio" maxSubmissions="1"/>
    <Text name="b" value="$b"/>{}{}
  </View>
</View>
""".format(*RATINGS)
OFFLINE_VARIABLES = {
    **dict.fromkeys(("COLLECT_ANALYTICS", "LATEST_VERSION_CHECK"), "false"),
    **dict.fromkeys(("SENTRY_DSN", "FRONTEND_SENTRY_DSN"), ""),
    "FEATURE_FLAGS_OFFLINE": "true",
}
PROJECT_URL = "/api/projects/1"


class LabelStudio(Site):
    """Configured without a waveform, which is its fastest setup."""

    NAME, START, NEXT = "Label Studio", "/projects/1/data?labeling=1", "button[name=submit]"
    CASE = "document.querySelector('.case-id')?.textContent"
    PLAYABLE = "document.querySelector('audio')?.readyState >= 3"
    BLOCKED = ("*/heidi-tips/*",)  # its server would call GitHub

    def start_server(self, transcript: str) -> None:
        # Label Studio does not start on Python 3.14.
        executable, port = install_package("label-studio==1.23.2", "3.11") / "label-studio", find_free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.launch_server(
            *(executable, "start", "--no-browser", "--internal-host", "127.0.0.1", "-p", port),
            LOCAL_FILES_SERVING_ENABLED="true",
            LOCAL_FILES_DOCUMENT_ROOT=str(self.directory),
            LABEL_STUDIO_BASE_DATA_DIR=str(self.directory / "data"),
            **OFFLINE_VARIABLES,
        )
        self.admin = self.sign_in(self.raters)
        self.admin.post("/api/projects/", json={"title": "study", "label_config": LAYOUT}).raise_for_status()
        storage = {"project": 1, "path": str(self.directory / "media")}
        self.admin.post("/api/storages/localfiles/", json=storage).raise_for_status()
        common_data = {
            "transcript": transcript,
            "instruction": INSTRUCTION,
            "a": EXPLANATION,
            "b": EXPLANATION,
        }
        self.tasks = [
            {"data": common_data | {"case": str(n), "audio": f"/data/local-files/?d=media/{n}.mp3"}}
            for n in range(self.cases)
        ]
        self.admin.post(f"{PROJECT_URL}/import", json=self.tasks).raise_for_status()

    def sign_in(self, rater: int) -> httpx2.Client:
        # With keep-alive, its server adds 40 ms to each response.
        limits = httpx2.Limits(max_keepalive_connections=0)
        client = httpx2.Client(base_url=self.url, timeout=600, trust_env=False, limits=limits)
        client.get("/user/signup/")
        form = {"email": f"r{rater}@example.org", "password": "a long password", "how_find_us": "Other"}
        response = client.post(
            "/user/signup/", data=form | {"csrfmiddlewaretoken": client.cookies["csrftoken"]}
        )
        assert response.status_code == 302
        return client

    def enter_scores(self, page: Any) -> None:
        for scale in range(len(SCALES)):
            page.locator(".ant-rate-star").nth(5 * scale + 3).click()

    def rate_cases(self, client: httpx2.Client) -> Iterator[None]:
        while (task := client.get(f"{PROJECT_URL}/next/")).status_code == 200:
            url = f"/api/tasks/{task.json()['id']}/annotations/"
            client.post(url, json=_build_annotation((4, 4, 4, 4))).raise_for_status()
            yield

    def rate_all(self) -> None:
        """Tasks can be imported with their annotations, so replace the unannotated tasks."""
        self.admin.delete(f"{PROJECT_URL}/tasks/").raise_for_status()
        rated = [
            task | {"annotations": [_build_annotation(get_expected_scores(n))]}
            for n, task in enumerate(self.tasks)
        ]
        self.admin.post(f"{PROJECT_URL}/import", json=rated).raise_for_status()

    def export_csv(self) -> tuple[float, bytes]:
        start_time = time.perf_counter()
        table = self.admin.get(f"{PROJECT_URL}/export?exportType=CSV").raise_for_status().content
        return time.perf_counter() - start_time, table

    def parse_scores(self, rows: list[dict[str, str]]) -> list[tuple[int, Scores]]:
        return [
            (int(row["case"]), tuple(json.loads(row[name])[0]["rating"] for name in SCALES)) for row in rows
        ]


def _build_annotation(scores: Scores) -> dict:
    rating = {"to_name": "audio", "type": "rating"}
    pairs = zip(SCALES, scores, strict=True)
    return {"result": [rating | {"from_name": name, "value": {"rating": score}} for name, score in pairs]}
