"""Transcribe Mandarin recordings beside the transformers pipeline, with the same Whisper model.

python -m benchmarks.transcribe DATA_FOLDER [MODEL]
"""

import csv
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import cn2an
import numpy as np
import transformers

from benchmarks.results import build_result
from modeling.audio import waveform as audio
from modeling.metrics.error_rate import compute_character_error_rate
from modeling.neural.asr import Recogniser
from modeling.neural.devices import select_device
from modeling.pretrained import hub

Transcriber = Callable[[np.ndarray], str]


def create_transcriber(model: str) -> Transcriber:
    recogniser = Recogniser(model)
    return lambda samples: recogniser.transcribe(samples, "zh").text


def create_pipeline_transcriber(model: str) -> Transcriber:
    """Use the pipeline's fastest and most accurate CPU configuration: bf16, greedy and unchunked."""
    device, dtype = select_device()
    pipeline: Callable = transformers.pipeline(
        "automatic-speech-recognition", str(hub.locate_model(model)), device=device, dtype=dtype
    )
    options = {"language": "zh", "num_beams": 1}
    return lambda samples: pipeline(samples, return_timestamps=True, generate_kwargs=dict(options))["text"]


def measure_transcriber(
    transcriber: Transcriber, waveforms: list[np.ndarray], texts: list[str]
) -> tuple[float, float]:
    """Return the seconds (CPU time, or wall-clock time on a GPU) and the character error rate."""
    clock = time.perf_counter if select_device()[0].type == "cuda" else time.process_time
    start = clock()
    hypotheses = [transcriber(waveform) for waveform in waveforms]
    seconds = clock() - start
    # The references spell numbers out, and Whisper writes digits.
    return seconds, compute_character_error_rate(
        texts, [cn2an.transform(text, "an2cn") for text in hypotheses]
    )


def run_benchmark(data: Path, model: str = "openai/whisper-base") -> dict:
    """Loading the model and decoding the files are excluded from both timings."""
    directory = data / "mandarin"
    with (directory / "transcripts.csv").open(encoding="utf-8") as file:
        joined = [line for line in csv.DictReader(file) if line["kind"] == "joined"]
    waveforms, texts = (
        [audio.decode(directory / line["path"]) for line in joined],
        [line["text"] for line in joined],
    )
    seconds, error_rate = measure_transcriber(create_transcriber(model), waveforms, texts)
    reference_seconds, reference_error_rate = measure_transcriber(
        create_pipeline_transcriber(model), waveforms, texts
    )
    assert error_rate <= reference_error_rate, (
        f"the error rate is {error_rate:.1%}, against {reference_error_rate:.1%}"
    )
    return build_result("transcribe", seconds, reference_seconds, "s") | {
        "error_rate": {"ours": error_rate, "baseline": reference_error_rate}
    }


if __name__ == "__main__":
    print(json.dumps(run_benchmark(Path(sys.argv[1]), *sys.argv[2:3])))
