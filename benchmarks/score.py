"""BERTScore of five runs against one set of targets, against the bert-score package called once a run."""

import json
import time
from pathlib import Path

import bert_score
import numpy as np

from benchmarks.results import build_result
from modeling.neural.bertscore import MODEL, Scorer
from modeling.pretrained import hub

RUN_COUNT, TARGET_COUNT = 5, 12


def run_benchmark(data: Path) -> dict:
    """The texts fit 510 tokens, so both implementations do the same work, including model loading."""
    lines = (data / "textpairs/zh_recipe_revisions.jsonl").read_text("utf-8").splitlines()
    texts = list(dict.fromkeys(json.loads(line)["reference"] for line in lines))
    targets = [text[:480] for text in texts[:TARGET_COUNT]]
    runs = [
        [text[20 * number :][:480] for text in texts[:TARGET_COUNT]] for number in range(1, RUN_COUNT + 1)
    ]
    directory = str(hub.locate_model(MODEL))

    start_time = time.perf_counter()
    scores = Scorer().score_pairs(
        [pair for candidates in runs for pair in zip(candidates, targets, strict=True)]
    )
    cogreview_seconds, start_time = time.perf_counter() - start_time, time.perf_counter()
    expected = [
        bert_score.score(candidates, targets, model_type=directory, num_layers=9)[2] for candidates in runs
    ]
    reference_seconds = time.perf_counter() - start_time

    np.testing.assert_allclose([score.f1 for score in scores], np.concatenate(expected), atol=1e-4)
    return build_result("score", cogreview_seconds, reference_seconds, "s")
