"""Speak the demo's transcripts with Kokoro-82M and write reviewapp/demo/data/audio/*.opus.

The audio is committed, so this is needed only after a transcript changes. It takes FFmpeg with libopus
and, in an environment of its own:

    pip install onnxruntime "misaki[zh]" huggingface_hub numpy
    npm pack kokoro-js@1.2.1 && tar xzf kokoro-js-1.2.1.tgz    # the voice files
    python tools/demo_speech.py package/voices [RECORDING_ID ...]

The model is downloaded on first use. Each "……" in a transcript becomes a silence of about a second.
"""

import argparse
import csv
import json
import random
import re
import subprocess
from pathlib import Path

import jieba
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from misaki.zh import ZHG2P
from pypinyin import load_phrases_dict

DATA = Path(__file__).resolve().parents[1] / "reviewapp" / "demo" / "data"
MODEL = "onnx-community/Kokoro-82M-v1.0-ONNX"
RATE = 24_000

# Participant: voice, speed, pitch factor.
SPEAKERS = {
    "D01": ("zf_xiaoxiao", 0.82, 0.92),
    "D02": ("zm_yunjian", 0.88, 1.04),
    "D03": ("zf_xiaoxiao", 0.88, 0.87),
    "D04": ("zm_yunjian", 1.0, 0.97),
    "D05": ("zf_xiaoyi", 0.94, 0.88),
    "D06": ("zm_yunxi", 0.88, 0.9),
    "D07": ("zf_xiaoyi", 0.92, 0.92),
    "D08": ("zm_yunyang", 0.82, 1.0),
    "D09": ("zf_xiaoxiao", 0.92, 0.96),
    "D10": ("zm_yunxi", 0.92, 0.95),
    "D11": ("zf_xiaoyi", 0.9, 0.85),
    "D12": ("zm_yunjian", 0.86, 0.93),
}

# Words whose default reading is wrong in these transcripts.
READINGS = {
    "嗯": "èn",
    "很长": "hěn cháng",
    "找不着": "zhǎo bù zháo",
    "伸着手": "shēn zhe shǒu",
    "教语文": "jiāo yǔ wén",
    "教了": "jiāo le",
    "爬得": "pá de",
    "开得": "kāi de",
    "控制得": "kòng zhì de",
    "得先": "děi xiān",
    "还得": "hái děi",
    "属相": "shǔ xiang",
    "地方": "dì fang",
}


class Kokoro:
    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
        tokenizer = Path(hf_hub_download(MODEL, "tokenizer.json")).read_text(encoding="utf-8")
        self.vocabulary = json.loads(tokenizer)["model"]["vocab"]
        self.phonemize = ZHG2P()
        for word, reading in READINGS.items():
            jieba.add_word(word, freq=100_000)
            load_phrases_dict({word: [[syllable] for syllable in reading.split()]})

    def synthesize_text(self, text: str, voice: np.ndarray, speed: float) -> np.ndarray:
        """Return the samples for `text`, without the model's leading and trailing silence."""
        phonemes, _ = self.phonemize(text)
        ids = [self.vocabulary[p] for p in phonemes if p in self.vocabulary]
        inputs = {
            "input_ids": np.array([[0, *ids, 0]]),
            "style": voice[len(ids) - 1],  # A voice holds one style vector per input length.
            "speed": np.array([speed], dtype=np.float32),
        }
        wave = self.model.run(None, inputs)[0].ravel()
        loud = np.flatnonzero(np.abs(wave) > 0.02 * np.abs(wave).max())
        return wave[max(loud[0] - RATE // 20, 0) : loud[-1] + RATE // 10]


def write_recording(kokoro: Kokoro, voices: Path, row: dict[str, str]) -> None:
    name, speed, pitch = SPEAKERS[row["participant_id"]]
    voice = np.fromfile(voices / f"{name}.bin", dtype=np.float32).reshape(-1, 1, 256)
    rate = round(RATE * pitch)  # Playing the samples more slowly deepens the voice.
    jitter = random.Random(row["recording_id"])
    parts = [np.zeros(rate // 2)]
    for segment in re.findall(r"……|[^…。？]+[。？]?", row["transcript"]):
        if segment == "……":
            seconds = jitter.uniform(0.8, 1.3)
        else:
            parts.append(kokoro.synthesize_text(segment, voice, speed / pitch))
            seconds = jitter.uniform(0.25, 0.45)
        parts.append(np.zeros(round(seconds * rate)))
    wave = np.concatenate(parts)
    samples = (0.8 * wave / np.abs(wave).max()).astype("<f4").tobytes()
    source = f"-f f32le -ar {rate} -ac 1 -i -"
    # The model speaks lists too fast, and adds spurious syllables at a lower speed.
    tempo = 0.86 if row["task"] == "AFT" else 1.0
    target = f"-af atempo={tempo} -ar 24000 -c:a libopus -b:a 32k -fflags +bitexact"
    command = ["ffmpeg", "-v", "error", "-y", *source.split(), *target.split(), str(DATA / row["audio"])]
    subprocess.run(command, input=samples, check=True)
    print(f"{row['audio']}: {len(wave) / rate / tempo:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Make the demo's audio from its manifest.")
    parser.add_argument("voices", type=Path, help="directory of Kokoro's voice files")
    parser.add_argument("recordings", nargs="*", help="recording ids (default: all)")
    arguments = parser.parse_args()
    with (DATA / "manifest.csv").open(encoding="utf-8", newline="") as manifest:
        rows = {row["recording_id"]: row for row in csv.DictReader(manifest)}
    if unknown := sorted(set(arguments.recordings) - set(rows)):
        parser.error(f"not in the manifest: {', '.join(unknown)}")
    kokoro = Kokoro()
    for recording in arguments.recordings or rows:
        write_recording(kokoro, arguments.voices, rows[recording])


if __name__ == "__main__":
    main()
