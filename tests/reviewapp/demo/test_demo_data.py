import csv
import json
import re

import pytest

from modeling.text import stated_category
from reviewapp.demo.seed import DATA_DIRECTORY

with (DATA_DIRECTORY / "manifest.csv").open(encoding="utf-8", newline="") as manifest:
    ROWS = {row["recording_id"]: row for row in csv.DictReader(manifest)}
TEACHER, STUDENT = "Gemini（演示文本）", "Kimi-Audio（演示文本）"


@pytest.mark.parametrize("source", [TEACHER, STUDENT])
def test_texts_match_their_rows(source):
    for row in ROWS.values():
        text = row[f"explanation:{source}"]
        assert (stated_category(text) or "") == row[f"prediction:{source}"], row["recording_id"]
        assert [quote for quote in re.findall("“(.*?)”", text) if quote not in row["transcript"]] == []


def test_corrected_passages_occur_once():
    for recording_id, rating in json.loads((DATA_DIRECTORY / "ratings.json").read_text("utf-8")).items():
        for passage, _replacement in rating["corrections"]:
            assert ROWS[recording_id][f"explanation:{TEACHER}"].count(passage) == 1
