import json
import re
import subprocess
from collections.abc import Iterator
from itertools import islice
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

TIMED_EXPORT = """
import contextlib, sys, time
from potato.export import cli
sys.argv[1:] = "--config config.yaml --format csv --output export".split()
for _repeat in range(2):  # the first also imports modules
    start_time = time.perf_counter()
    with contextlib.suppress(SystemExit):
        cli.main()
print(time.perf_counter() - start_time)
"""


class Potato(Site):
    """Configured with a plain audio element, which is its fastest setup."""

    NAME, START, NEXT = "Potato", "/annotate", "#next-btn"
    CASE = "document.querySelector('[data-field-key=id]')?.textContent"
    PLAYABLE = "document.querySelector('audio')?.readyState >= 3"

    def start_server(self, transcript: str) -> None:
        self.bin_directory, port = install_package("potato-annotation==2.12.1", "3.14"), find_free_port()
        self.url = f"http://127.0.0.1:{port}"
        common_data = {
            "transcript": transcript,
            "instruction": INSTRUCTION,
            "a": EXPLANATION,
            "b": EXPLANATION,
        }
        cases = (common_data | {"id": f"case{n}", "audio": f"/media/{n}.mp3"} for n in range(self.cases))
        lines = "\n".join(json.dumps(case, ensure_ascii=False) for case in cases)
        (self.directory / "cases.jsonl").write_text(lines, "utf-8")
        (self.directory / "config.yaml").write_text(json.dumps(self._build_configuration()))
        self.launch_server(
            self.bin_directory / "potato", "start", "config.yaml", "--host", "127.0.0.1", "-p", port
        )

    def _build_configuration(self) -> dict:
        likert = {"annotation_type": "likert", "size": 5, "min_label": "差", "max_label": "好"}
        schemes = [likert | {"name": name, "description": name, "required": True} for name in SCALES]
        edit = {"annotation_type": "text_edit", "name": "revision", "description": "修订"}
        schemes.insert(2, edit | {"source_field": "a"})
        displayed_keys = ("id", "audio", "transcript", "instruction", "b")
        return {
            "annotation_task_name": "解释评分",
            "task_dir": ".",
            "output_annotation_dir": "out",
            "media_directory": "media",
            "data_files": ["cases.jsonl"],
            "item_properties": {"id_key": "id", "text_key": "transcript"},
            "user_config": {"allow_all_users": True},
            "assignment_strategy": "fixed_order",
            "num_annotators_per_item": 1,
            "max_annotations_per_user": -(-self.cases // self.raters),
            "instance_display": {
                "fields": [
                    {"key": key, "type": "audio" if key == "audio" else "text"} for key in displayed_keys
                ]
            },
            "annotation_schemes": schemes,
        }

    def sign_in(self, rater: int) -> httpx2.Client:
        client = httpx2.Client(base_url=self.url, timeout=60, trust_env=False, follow_redirects=True)
        for step in ("/register", "/auth"):
            client.post(step, data={"email": f"r{rater}", "pass": "a long password"})
        return client

    def enter_scores(self, page: Any) -> None:
        for name in SCALES:
            page.locator(f"#{name}_4_radio").evaluate("radio => radio.click()")

    def rate_cases(self, client: httpx2.Client) -> Iterator[None]:
        while match := re.search(r'id="instance_id"[^>]*value="(\w+)"', client.get("/annotate").text):
            case = {"instance_id": match[1]}
            scores = {f"{name}:4": "4" for name in SCALES}
            client.post("/updateinstance", json=case | {"annotations": scores}).raise_for_status()
            navigation = {"json": case | {"action": "next_instance"}, "headers": {"X-Potato-Navigation": "1"}}
            client.post("/annotate", **navigation).raise_for_status()
            yield

    def rate_all(self) -> None:
        """Create each rater's state file with one rating, then edit it, because each save rewrites it."""
        for rater in range(self.raters):
            list(islice(self.rate_cases(self.sign_in(rater)), 1))
        for path in self.directory.glob("out/*/user_state.json"):
            state = json.loads(path.read_text())
            for case in state["instance_id_ordering"]:
                scores = zip(
                    SCALES, map(str, get_expected_scores(int(case.removeprefix("case")))), strict=True
                )
                labels = [[{"schema": name, "name": score}, score] for name, score in scores]
                state["instance_id_to_label_to_value"][case] = labels
            path.write_text(json.dumps(state))

    def export_csv(self) -> tuple[float, bytes]:
        command = [self.bin_directory / "python", "-c", TIMED_EXPORT]
        output = subprocess.run(command, cwd=self.directory, check=True, capture_output=True).stdout
        return float(output.split()[-1]), (self.directory / "export/annotations.csv").read_bytes()

    def parse_scores(self, rows: list[dict[str, str]]) -> list[tuple[int, Scores]]:
        # It has a column for each score that was ever given, such as a1.4.
        scores_by_row = [{key[:2]: cell for key, cell in row.items() if cell} for row in rows]
        return [
            (int(row["instance_id"].removeprefix("case")), tuple(int(scores[name]) for name in SCALES))
            for row, scores in zip(rows, scores_by_row, strict=True)
        ]
