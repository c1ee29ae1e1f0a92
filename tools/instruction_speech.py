"""Speak reviewapp/clinic/spoken/texts.json. It needs the environment that demo_speech.py describes.

python tools/instruction_speech.py package/voices
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from demo_speech import RATE, Kokoro
from pypinyin import load_phrases_dict

OUTPUT_DIRECTORY = Path(__file__).resolve().parents[1] / "reviewapp" / "clinic" / "spoken"
SPEED = 0.85


def main() -> None:
    kokoro, pause = Kokoro(), np.zeros(RATE // 2)
    load_phrases_dict({"地": [["de"]]})
    voice = np.fromfile(Path(sys.argv[1], "zf_xiaoxiao.bin"), dtype=np.float32).reshape(-1, 1, 256)
    for name, text in json.loads((OUTPUT_DIRECTORY / "texts.json").read_text("utf-8")).items():
        sentences = [
            kokoro.synthesize_text(sentence, voice, SPEED) for sentence in re.findall(r"[^。]+。", text)
        ]
        wave = np.concatenate([part for sentence in sentences for part in (pause, sentence)])
        # MP3, because every phone plays it.
        options = f"-v error -y -f f32le -ar {RATE} -ac 1 -i - -b:a 48k -fflags +bitexact"
        samples = (0.9 * wave / np.abs(wave).max()).astype("<f4").tobytes()
        subprocess.run(
            ["ffmpeg", *options.split(), str(OUTPUT_DIRECTORY / f"{name}.mp3")], input=samples, check=True
        )


if __name__ == "__main__":
    main()
