import json
from functools import lru_cache

import bert_score
import pytest
import torch

from modeling.neural import bertscore
from modeling.pretrained import hub
from tests.shared import DATA, needs_shared_data
from tests.tiny_baselines import write_tiny_ssl

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def scorer():
    if not hub.is_model_available(bertscore.MODEL):
        pytest.skip(f"{bertscore.MODEL} is neither on disk nor downloadable")
    return bertscore.Scorer()


@pytest.fixture
def input_lengths(scorer):
    """Record the token count of each model input."""
    lengths = []
    with scorer.model.register_forward_pre_hook(lambda _model, inputs: lengths.append(inputs[0].shape[1])):
        yield lengths


def read_rows(name):
    lines = (DATA / "textpairs" / f"{name}.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) for line in lines]


@pytest.fixture(scope="module")
def long_text():
    return next(
        row["candidate"] for row in read_rows("zh_guide_revisions") if 560 < row["candidate_tokens"] < 700
    )


@needs_shared_data
def test_scores_match_bert_score(scorer, long_text):
    english = min(read_rows("en_guide_revisions"), key=lambda row: row["candidate_tokens"])
    sample = [*read_rows("zh_corrections")[:6], english]
    short = [(row["candidate"], row["reference"]) for row in sample] + [(" 嗯…[SEP] 呃 ", "那个“饼干”")]
    pairs = [*short, (long_text, long_text[:80])]
    candidates, references = zip(*pairs, strict=True)
    directory = str(hub.locate_model(bertscore.MODEL))
    expected = bert_score.score(list(candidates), list(references), directory, num_layers=9, batch_size=1)[2]
    scores = scorer.score_pairs(pairs)
    assert [score.f1_truncated for score in scores] == pytest.approx(expected.tolist(), abs=1e-4)
    assert [score.f1 for score in scores[:-1]] == pytest.approx(expected[:-1].tolist(), abs=1e-4)


@needs_shared_data
def test_text_after_token_510_counts(scorer, long_text):
    [score] = scorer.score_pairs([(long_text + "综上，认知功能正常。", long_text + "综上，已达到痴呆水平。")])
    assert score.f1_truncated == pytest.approx(1)
    assert score.f1 < 0.998


@needs_shared_data
def test_early_insertion(scorer, long_text):
    [score] = scorer.score_pairs([(long_text, "另外需要说明的是，" + long_text)])
    assert 0.97 < score.f1 < 1


@pytest.mark.parametrize("length", [1, 510, 511, 892, 893])
def test_every_token_counts_once(scorer, length):
    assert sum(window.weights.sum() for window in scorer._embed_windows((2000,) * length)) == length


def test_empty_text(scorer):
    scores = scorer.score_pairs([("", "停顿"), ("停顿", "停顿"), ("停顿", " \n"), ("\u200b", "停顿")])
    assert scores == [None, bertscore.BertScore(1, 1), None, None]


def test_text_is_embedded_once(scorer, input_lengths, monkeypatch):
    monkeypatch.setattr(scorer, "_get_cached_window", lru_cache(3)(scorer._embed_window))
    cases = range(4)
    scorer.score_pairs([(f"{run}{case}", f"丙{case}") for run in "甲乙" for case in cases])
    assert len(input_lengths) == 3 * len(cases)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_matches_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(bertscore, "MODEL", write_tiny_ssl(tmp_path)["text_en"])
    for name, value in {"LAYER": 2, "WINDOW_TOKENS": 60, "OVERLAP_TOKENS": 16}.items():
        monkeypatch.setattr(bertscore, name, value)
    pairs = [
        ("a boy takes cookies", "um well 不知道"),
        ("the sink runs over " * 9, "water on the floor " * 7),
    ]
    on_gpu = bertscore.Scorer().score_pairs(pairs)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for expected, actual in zip(bertscore.Scorer().score_pairs(pairs), on_gpu, strict=True):
        assert vars(actual) == pytest.approx(vars(expected), abs=1e-5)


def test_truncated_score_reuses_embedding(scorer, input_lengths):
    scorer.score_pairs([("猫" * 520 + "狗", "猫" * 520 + "鱼")])
    assert sum(length == 512 for length in input_lengths) == 1
