"""Run Whisper on CTranslate2, mapping windows of up to 30 seconds to words with timestamps."""

import ctypes
import logging
import math
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from tempfile import TemporaryDirectory

import ctranslate2
import numpy as np
import torch
from faster_whisper import WhisperModel
from faster_whisper.feature_extractor import FeatureExtractor
from faster_whisper.tokenizer import Tokenizer
from faster_whisper.transcribe import get_suppressed_tokens

from modeling.audio.waveform import SAMPLE_RATE
from modeling.errors import ConfigurationError
from modeling.messages import _
from modeling.pretrained import hub

# On a CPU, a second beam adds little time and lowers the error rate.
BEAM_SIZE = 2
# This exceeds any speech rate, so a hypothesis that reaches it is a repetition loop.
MAX_TOKENS_PER_SECOND = 14
MAX_TOKENS = 224

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Word:
    """`end` is in seconds. There is no start time, because the alignment includes the preceding pause."""

    text: str
    end: float


@dataclass(frozen=True)
class Hypothesis:
    words: list[Word]
    is_truncated: bool
    is_silent: bool


class WhisperEngine:
    def __init__(self, name: str) -> None:
        directory = hub.locate_model(name)
        self.device = "cuda" if _can_use_gpu() else "cpu"
        precision = "float16" if self.device == "cuda" else "int8"
        # Converting on each load accepts the original checkpoint and leaves no second copy on disk.
        with TemporaryDirectory() as converted_directory:
            try:
                converter = ctranslate2.converters.TransformersConverter(
                    str(directory), copy_files=["tokenizer.json"]
                )
                converter.convert(converted_directory, quantization=precision, force=True)
            except (OSError, ValueError) as error:
                raise ConfigurationError(
                    _("%(name)s cannot be loaded as a Whisper model: %(cause)s")
                    % {"name": name, "cause": error}
                ) from error
            self.model = WhisperModel(converted_directory, self.device, cpu_threads=torch.get_num_threads())
        self.extractor = FeatureExtractor(self.model.model.n_mels)

    def transcribe_windows(self, windows: list[np.ndarray], language: str) -> list[Hypothesis]:
        """Return a hypothesis for each of `windows`, which are 16 kHz mono waveforms."""
        model, extractor = self.model, self.extractor
        tokenizer = Tokenizer(model.hf_tokenizer, model.model.is_multilingual, "transcribe", language)
        padded = (np.pad(window, (0, extractor.n_samples - len(window))) for window in windows)
        encoded = model.encode(np.stack([extractor(window, padding=0) for window in padded]))
        token_limits = [
            min(MAX_TOKENS, 10 + MAX_TOKENS_PER_SECOND * len(window) // SAMPLE_RATE) for window in windows
        ]
        # No repetition penalty, because participants' real repetitions must be transcribed.
        results = model.model.generate(
            encoded,
            [[*tokenizer.sot_sequence, tokenizer.no_timestamps]] * len(windows),
            beam_size=BEAM_SIZE,
            max_length=2 * max(token_limits),  # CTranslate2 reserves half for the prompt.
            suppress_tokens=get_suppressed_tokens(tokenizer, [-1]),
            return_scores=True,
            return_no_speech_prob=True,
        )
        tokens = [[token for token in result.sequences_ids[0] if token < tokenizer.eot] for result in results]
        frame_counts = [math.ceil(len(window) / extractor.hop_length) for window in windows]
        alignments = model.find_alignment(tokenizer, tokens, encoded, frame_counts)
        return [
            Hypothesis(
                words=_merge_fragments(fragments),
                is_truncated=len(result.sequences_ids[0]) >= limit - 1,
                # Whisper's default no-speech thresholds.
                is_silent=result.no_speech_prob > 0.6 and result.scores[0] < -1,
            )
            for fragments, result, limit in zip(alignments, results, token_limits, strict=True)
        ]


def _merge_fragments(fragments: list[dict]) -> list[Word]:
    """Attach punctuation, and continuations of a number or a Latin word, to the preceding word."""
    words: list[Word] = []
    for fragment in fragments:
        text = fragment["word"].replace("\ufffd", "")
        if not any(map(str.isalnum, text)):
            words[-1:] = [Word(last.text + text, last.end) for last in words[-1:]]
        elif words and re.fullmatch("[!-~][0-9A-Za-z.'-]", words[-1].text[-1] + text[0]):
            words[-1] = Word(words[-1].text + text, float(fragment["end"]))
        else:
            words.append(Word(text, float(fragment["end"])))
    return words


def _can_use_gpu() -> bool:
    """Load cuBLAS 12, which CTranslate2 requires but does not search for in installed packages."""
    if not ctranslate2.get_cuda_device_count():
        return False
    library = "cublas64_12.dll" if sys.platform == "win32" else "libcublas.so.12"
    with suppress(metadata.PackageNotFoundError):
        files = metadata.files("nvidia-cublas-cu12") or []
        library = next((str(file.locate()) for file in files if file.name == library), library)
    try:
        ctypes.CDLL(library)
    except OSError:
        logger.warning("Transcribing on the CPU. To use the GPU, install nvidia-cublas-cu12.")
        return False
    return True
