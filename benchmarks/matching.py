"""Precision, recall and speed of matching by sound.

    python -m benchmarks.matching DIRECTORY

DIRECTORY contains a directory of utterances for each speaker, as speechocean762 does.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from modeling.audio import matching
from modeling.audio.waveform import SAMPLE_RATE, decode
from tests.reprocessing import add_noise, reprocess_samples

EXCERPT_SAMPLES = 24 * SAMPLE_RATE


def generate_recordings(
    utterances: list[np.ndarray], random: np.random.Generator
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (condition, samples). Two items of one condition are different recordings of one speaker."""
    speech = np.concatenate(utterances)
    yield "whole, SNR 20 dB", add_noise(speech, random, 20)
    yield "whole, SNR 5 dB", add_noise(speech, random, 5)
    for excerpt in (speech[:EXCERPT_SAMPLES], speech[-EXCERPT_SAMPLES:]):
        yield "24 s, SNR 20 dB", add_noise(excerpt, random, 20)
    for subset in (utterances[:5], utterances[-5:]):
        padded = [np.pad(utterance, random.integers(0, 5 * SAMPLE_RATE, 2)) for utterance in subset]
        yield "five sentences among long pauses, SNR 10 dB", add_noise(np.concatenate(padded), random, 10)


def main(directory: Path) -> None:
    random = np.random.default_rng(0)
    contours: dict[str, dict[str, bytes]] = defaultdict(dict)
    for speaker in sorted(directory.iterdir()):
        for condition, original in generate_recordings(
            [decode(path) for path in sorted(speaker.iterdir())], random
        ):
            by_name, number = contours[condition], len(contours[condition])
            by_name[f"{number} original"] = matching.compute_loudness_contour(original)
            by_name[f"{number} copy"] = matching.compute_loudness_contour(reprocess_samples(original, random))
    for condition, by_name in contours.items():
        scores: dict[bool, list[float]] = {True: [], False: []}
        for match in matching.find_matches(by_name, by_name, threshold=-1):
            scores[match.first.split()[0] == match.second.split()[0]].append(match.similarity)
        hits, false = (sum(score >= matching.THRESHOLD for score in scores[same]) for same in (True, False))
        print(
            f"{condition}: found {hits} of {len(by_name) // 2} copies (lowest {min(scores[True])}), "
            f"{false} false among {len(scores[False])} other pairs (highest {max(scores[False])})"
        )
    for count in (400, 3270):
        random_contours = {str(number): random.bytes(random.integers(1200, 2400)) for number in range(count)}
        start_time = time.process_time()
        list(matching.find_matches(random_contours, random_contours))
        print(f"{count} recordings of 1-2 minutes: {time.process_time() - start_time:.1f} s of CPU")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
