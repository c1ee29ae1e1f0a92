from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tqdm import tqdm

from modeling.metrics.hit_rate import LOCAL_EXTRACTOR_NAME, compute_hit_rate, extract_keywords
from reviewapp.management.base import ReportingCommand
from reviewapp.studies.results.readers.text_pairs import read_text_pairs
from reviewapp.templatetags.display import format_number
from reviewapp.training.handlers.bertscore import compute_bertscores

METRICS = ("f1", "f1_truncated", "hit_rate")
BATCH_SIZE = 256


class Command(ReportingCommand):
    help = "BERTScore and hit rate for a table or JSONL of id, candidate, reference."
    needs_tables = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, **options: Any) -> None:
        pairs = read_text_pairs(options["file"])
        from modeling.neural.bertscore import MODEL

        texts, rows = [(pair.candidate, pair.reference) for pair in pairs], []
        bertscores = compute_bertscores(texts, lambda *_progress: None, BATCH_SIZE)
        progress_bar = tqdm(bertscores, total=len(pairs), disable=len(pairs) <= BATCH_SIZE)
        for pair, bertscore in zip(pairs, progress_bar, strict=True):
            candidate, reference = extract_keywords(pair.candidate), extract_keywords(pair.reference)
            metrics = (
                {**bertscore, "hit_rate": compute_hit_rate(candidate, reference)}
                if bertscore
                else dict.fromkeys(METRICS)
            )
            rows.append(
                {"id": pair.id, **metrics, "candidate_keywords": candidate, "reference_keywords": reference}
            )
        self.report({"model": MODEL, "extractor": LOCAL_EXTRACTOR_NAME, "pairs": rows}, options)

    def describe(self, result: dict[str, Any]) -> Iterator[str]:
        yield f"id\tf1\tf1_truncated\thit_rate ({result['extractor']})"
        for pair in result["pairs"]:
            yield "\t".join([pair["id"], *(format_number(pair[name], 4) for name in METRICS)])
