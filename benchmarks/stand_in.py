"""Turn speechocean762 into a corpus that every preset can run on. Its figures have no clinical meaning.

    python -m benchmarks.stand_in SPEECHOCEAN_DIRECTORY OUTPUT_DIRECTORY [--speakers N]

The voices are real. The labels encode second-language fluency, the four tasks are only names assigned to
each speaker's first utterances, and the targets come from a template.
"""

import argparse
import csv
import shutil
from collections import Counter
from pathlib import Path

TASKS = ("AFT", "CTD", "FPD", "PR")
SOURCE = "template"
TARGETS = {
    "HC": "The speech is fluent, with few pauses. Conclusion: HC.",
    "MCI": "The speech is hesitant, with some pauses. Conclusion: MCI.",
    "AD": "The speech is slow and broken, with long pauses. Conclusion: AD.",
}


def write_corpus(speechocean: Path, output_directory: Path, speakers: int = 100) -> Path:
    """Take at most `speakers` of each class in each split. Returns the manifest."""
    with (speechocean / "manifest.csv").open(encoding="utf-8", newline="") as file:
        source_rows = list(csv.DictReader(file))
    output_directory.mkdir(parents=True, exist_ok=True)
    rows, utterance_counts, speaker_counts = [], Counter[str](), Counter[tuple[str, str]]()
    for row in source_rows:
        speaker, group = row["participant_id"], (row["split"], row["label"])
        if utterance_counts[speaker] == len(TASKS) or (
            not utterance_counts[speaker] and speaker_counts[group] == speakers
        ):
            continue
        speaker_counts[group] += not utterance_counts[speaker]
        audio = shutil.copyfile(speechocean / row["audio"], output_directory / Path(row["audio"]).name)
        stand_ins = {"task": TASKS[utterance_counts[speaker]], f"explanation:{SOURCE}": TARGETS[row["label"]]}
        rows.append(row | stand_ins | {"audio": audio.name})
        utterance_counts[speaker] += 1
    with (manifest := output_directory / "manifest.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return manifest


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speechocean", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--speakers", type=int, default=100, help="of each class in each split")
    print(write_corpus(**vars(parser.parse_args())))
