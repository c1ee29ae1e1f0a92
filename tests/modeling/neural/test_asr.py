import csv

import numpy as np
import pytest
import transformers

from modeling.audio import waveform
from modeling.errors import ConfigurationError, InvalidInputError
from modeling.metrics.error_rate import compute_character_error_rate
from modeling.neural.asr import Recogniser
from modeling.neural.asr_engine import Hypothesis, Word
from modeling.pretrained import hub
from modeling.transcripts import Transcript, convert_to_simplified
from tests.shared import DATA, needs_shared_data

pytestmark = pytest.mark.slow

RATE = waveform.SAMPLE_RATE
MANDARIN = DATA / "mandarin"


@pytest.fixture(scope="module")
def recogniser():
    return Recogniser("openai/whisper-tiny")


@pytest.fixture
def sentence():
    """甚至出现交易几乎停滞的情况"""
    return waveform.decode(MANDARIN / "utterances" / "BAC009S0764W0121.wav")


def generate_noise(seconds, level):
    return np.random.default_rng(0).normal(0, level, int(seconds * RATE)).astype(np.float32)


def corrupt_first_result(monkeypatch, recogniser, corrupt):
    transcribe_windows, calls = recogniser.engine.transcribe_windows, []

    def transcribe_and_corrupt(windows, language):
        calls.append(windows)
        return [
            corrupt(hypothesis) if len(calls) == 1 else hypothesis
            for hypothesis in transcribe_windows(windows, language)
        ]

    monkeypatch.setattr(recogniser.engine, "transcribe_windows", transcribe_and_corrupt)


@pytest.mark.parametrize(
    "samples",
    [
        generate_noise(0, 0),
        generate_noise(40, 0),
        generate_noise(10, 1e-4),
        generate_noise(10, 0.1),
        np.sin(np.arange(10 * RATE, dtype="f4") / 51),
    ],
)
def test_no_speech_gives_no_text(recogniser, samples):
    assert recogniser.transcribe(samples, "zh") == Transcript()


@needs_shared_data
def test_long_recording_timestamps(recogniser):
    with (MANDARIN / "segments.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["id"] == "S0150_joined_b"]
    transcript = recogniser.transcribe(waveform.decode(MANDARIN / "long" / "S0150_joined_b.wav"), "zh")
    for row in rows:
        start, end = float(row["start_s"]) - 0.5, float(row["end_s"]) + 0.5
        text = "".join(s.text for s in transcript.segments if start <= s.start < s.end <= end)
        assert compute_character_error_rate([row["text"]], [text]) <= 0.5, row
    assert transcript.text == convert_to_simplified(transcript.text)


@needs_shared_data
def test_repeated_sentence_is_kept(recogniser, sentence):
    period = np.concatenate([sentence, generate_noise(40, 0.002)])
    segments = recogniser.transcribe(np.tile(period, 4), "zh").segments
    assert ["情况" in segment.text for segment in segments] == [True] * 4
    for count, segment in enumerate(segments):
        assert 0 <= segment.start * RATE - count * len(period) + RATE / 4 < 1.5 * RATE
        assert segment.end - segment.start < 5


@needs_shared_data
def test_quiet_recording(recogniser, sentence):
    assert "情况" in recogniser.transcribe(sentence / 300, "zh").text


@needs_shared_data
def test_english_word_spacing(recogniser):
    samples = waveform.decode(DATA / "speechocean762" / "audio" / "0024" / "000240010.opus")
    assert "good for me" in recogniser.transcribe(samples, "en").text


@needs_shared_data
@pytest.mark.parametrize(
    "corrupt",
    [
        lambda hypothesis: Hypothesis(hypothesis.words[:4], is_truncated=False, is_silent=False),
        lambda hypothesis: Hypothesis(
            hypothesis.words + [Word("啊", hypothesis.words[-1].end)] * 30, False, False
        ),
    ],
    ids=["stops early", "loops"],
)
def test_failed_window_is_retried(monkeypatch, recogniser, sentence, corrupt):
    corrupt_first_result(monkeypatch, recogniser, corrupt)
    text = recogniser.transcribe(np.concatenate([sentence, generate_noise(2, 0), sentence]), "zh").text
    assert text.count("情况") == 2
    assert "啊" not in text


@needs_shared_data
def test_persistent_loop_is_truncated(monkeypatch, recogniser, sentence):
    looping = Hypothesis([Word("有", 0.5)] + [Word("那个", 1)] * 60, is_truncated=True, is_silent=False)
    monkeypatch.setattr(
        recogniser.engine, "transcribe_windows", lambda windows, language: [looping] * len(windows)
    )
    assert recogniser.transcribe(sentence[: 3 * RATE], "zh").text == "有那个那个那个…"


@needs_shared_data
def test_model_with_128_mel_bins(tmp_path, sentence):
    model_directory = hub.locate_model("openai/whisper-tiny")
    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        model_directory, num_mel_bins=128, ignore_mismatched_sizes=True
    )
    model.save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(model_directory).save_pretrained(tmp_path)
    # The first layer is random, so only the segments' length and time range can be checked.
    segments = Recogniser(str(tmp_path)).transcribe(sentence[: 2 * RATE], "zh").segments
    assert all(0 <= s.start < s.end <= 2 and len(s.text) < 200 for s in segments)


def test_unknown_language(recogniser):
    with pytest.raises(InvalidInputError, match="language “zz”"):
        recogniser.transcribe(generate_noise(1, 0), "zz")


@pytest.mark.parametrize("config", ["{}", '{"model_type": "bert"}'])
def test_non_whisper_directory(tmp_path, config):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(ConfigurationError, match="cannot be loaded as a Whisper model"):
        Recogniser(str(tmp_path))
