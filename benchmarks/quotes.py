"""The quote matcher's precision and recall on Whisper's transcripts of real Mandarin speech.

python -m benchmarks.quotes DIRECTORY [MODEL]

DIRECTORY has transcripts.csv, with the columns id, speaker, path and text. Quotes are runs of words drawn
from the human transcripts. Each true one is paired with two false ones: a run from another recording, and
the same run with one word replaced.
"""

import csv
import json
import random
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import rjieba

from modeling.audio import waveform
from modeling.neural.asr import Recogniser
from modeling.text.quotes import QuoteFinder
from modeling.transcripts import Transcript

# The matcher's rules were chosen on this speaker, who is therefore left out.
TUNED_ON = "S0150"
MAX_WORDS = 5


def split_word_runs(text: str, rng: random.Random) -> Iterator[list[str]]:
    """Split each sentence of `text` into runs of one to MAX_WORDS words."""
    for sentence in text.split():
        words = rjieba.cut(sentence)
        while words:
            length = rng.randint(1, MAX_WORDS)
            yield words[:length]
            words = words[length:]


def measure_matching(references: Mapping[str, str], hypotheses: Mapping[str, Transcript]) -> dict[str, float]:
    rng, counts = random.Random(42), Counter[str]()
    quotes = {key: list(split_word_runs(text, rng)) for key, text in references.items()}
    for key, text in references.items():
        finder = QuoteFinder([segment.text for segment in hypotheses[key].segments])
        others = [run for other in quotes if other != key for run in quotes[other]]
        for run in quotes[key]:
            altered = list(run)
            altered[rng.randrange(len(run))] = rng.choice(rng.choice(others))
            counts["plain"] += "".join(run) in hypotheses[key].text
            for kind, words in (("true", run), ("foreign", rng.choice(others)), ("altered", altered)):
                quote = "".join(words)
                if kind == "true" or quote not in text.replace(" ", ""):
                    counts[kind] += 1
                    counts[f"{kind}_found"] += finder.find_location(quote) is not None
    found = counts["true_found"] + counts["foreign_found"] + counts["altered_found"]
    return {
        "precision": counts["true_found"] / found,
        "recall": counts["true_found"] / counts["true"],
        "plain_search_recall": counts.pop("plain") / counts["true"],
        **counts,
    }


def main(arguments: Sequence[str]) -> dict[str, float]:
    directory, model = Path(arguments[0]), (*arguments[1:], "openai/whisper-base")[0]
    with (directory / "transcripts.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["speaker"] != TUNED_ON]
    recogniser = Recogniser(model)
    hypotheses = {
        row["id"]: recogniser.transcribe(waveform.decode(directory / row["path"]), "zh") for row in rows
    }
    return measure_matching({row["id"]: row["text"] for row in rows}, hypotheses)


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1:])))
