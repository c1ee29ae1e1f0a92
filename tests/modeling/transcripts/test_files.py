import csv
from unittest.mock import Mock

import pytest

from modeling.errors import InvalidInputError
from modeling.llm.transcription import transcribe_audio
from modeling.transcripts import Segment, parse_text, read_transcript
from tests.shared import DATA, needs_shared_data

SAMPLE_DIRECTORY = DATA / "transcripts"
CUE = "1\n00:00:01,5 --> 00:00:03,000\n<i>猫 狗</i> &amp;\n鸡\n\n"


@pytest.fixture
def read_file(tmp_path):
    def write_and_read(name, data):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return read_transcript(tmp_path / name)

    return write_and_read


@needs_shared_data
def test_segment_counts_of_public_samples():
    with (SAMPLE_DIRECTORY / "index.csv").open(encoding="utf-8") as file:
        expected_counts = {row["file"]: int(row["count"]) for row in csv.DictReader(file) if not row["form"]}
    expected_counts["chat/words-special-forms.cha"] -= 1  # "0": an action without speech
    assert {
        name: len(read_transcript(SAMPLE_DIRECTORY / name).segments) for name in expected_counts
    } == expected_counts


@needs_shared_data
@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("praatio_mary*", "mary rolled the barrel"),
        ("praatio_bobby_words*", "BOBBY RIPPED THE LEDGER"),
        ("rpraat_H*", "Já ti řeknu, co uděláš. Nejdřív najdeš Hučku a Atamana"),
        ("rpraat_utf8*", "a na wa ham"),
        ("praatio_bobby_phones*", "B AA1 B IY0 R IH1 PT DH AH0 L EH1 JH ER0"),
    ],
)
def test_textgrid_variants_use_coarsest_tier(pattern, text):
    assert {read_transcript(path).text for path in (SAMPLE_DIRECTORY / "textgrid").glob(pattern)} == {text}


@pytest.mark.parametrize("name", ["a.SRT", "a.txt"])
def test_srt_keeps_times_and_drops_styles(read_file, name):
    assert read_file(name, CUE).segments == (Segment("猫 狗 & 鸡", 1.5, 3),)


def test_chat_is_detected_in_txt_file(read_file):
    assert read_file("a.txt", "@Begin\n@ID:\teng|x|PAR|||AD||\n*PAR:\twater .\n@End").text == "water."


def test_plain_text_drops_sensitive_headers(read_file):
    text = "姓名：张三\r\n诊断：AD\r\nMMSE: 18\r\n\r\n医生：请说。\r\n嗯，嗯，诊断我不懂。\r\n"
    assert read_file("a.txt", text.encode("gbk")).text == "医生：请说。\n嗯，嗯，诊断我不懂。"


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.txt", " \n", "no speech"),
        ("a.cha", "@Begin\n@ID:\teng|x|PAR|||AD||\n@End", "no speech"),
        pytest.param("a.txt", "a " * 2**20 + "a", "larger than 2 MB", id="large"),
        pytest.param("a.txt", bytes(range(256)) * 4, "damaged", id="binary"),
        ("a.srt", "just words", "damaged"),
        ("a.srt", CUE + "2\n00:04 --> 00:05\nlost\n", "damaged"),
        ("a.TextGrid", "just words", "damaged"),
        ("a.docx", "just words", "not CHAT"),
    ],
)
def test_rejects_invalid_file(read_file, name, data, message):
    with pytest.raises(InvalidInputError, match=message):
        read_file(name, data)


@pytest.mark.parametrize("name", ["a.vtt", "a.txt"])
def test_webvtt(read_file, name):
    text = (
        "WEBVTT ad_07.wav\nKind: captions\n\nNOTE MMSE 18\n\nad_07-1\n00:01.500 --> 00:02.000 align:start\n"
        "<v 医生>请说</v>\n\n01:00:02.000 --> 01:00:04.000\n<v 张三><c>猫</c><01:00:03.000> &amp;\n狗\n"
    )
    assert read_file(name, text).segments == (
        Segment("请说", 1.5, 2, "INV"),
        Segment("猫 & 狗", 3602, 3604, "PAR"),
    )


@pytest.mark.parametrize("cue", ["00:01 --> 00:02\nlost", "lost", "00:09.000 --> 00:08.000\nlost"])
def test_rejects_malformed_webvtt(read_file, cue):
    with pytest.raises(InvalidInputError, match="damaged"):
        read_file("a.vtt", f"WEBVTT\n\n00:00.000 --> 00:01.000\nkept\n\n{cue}")


def test_whisper_console_output(read_file):
    text = "Detected language: Chinese\n[00:00.000 --> 00:02.000]  猫\n[00:02.000 --> 00:03.000]  狗\n"
    assert read_file("a.txt", text).segments == (Segment("猫", 0, 2), Segment("狗", 2, 3))


@pytest.mark.parametrize(
    "link", ['%snd:"ad 07.wav" 1200 3400', '\x15%mov:"ad_07"_1200_3400\x15', '\n%snd:\t"ad_07" 1200 3400']
)
def test_legacy_chat_media_link(read_file, link):
    transcript = read_file("a.cha", f"@Begin\n*PAR:\tthe boy # falls . {link}\n@End")
    assert transcript.segments == (Segment("the boy (…) falls.", 1.2, 3.4, "PAR"),)


def test_recognizer_tags_and_file_names(read_file):
    text = "<|zh|><|SAD|><|Speech|><|woitn|>男孩在拿饼干😔"
    assert read_file("a.txt", f"ad_07.wav\n文件：ad_07.wav\n{text}").text == "男孩在拿饼干"
    assert parse_text(text).text == "男孩在拿饼干"
    assert parse_text("<|en|>the boy<|en|><|SAD|>falls").text == "the boy falls"


def test_recognizer_tags_in_response(tmp_path):
    body = {"text": "<|zh|><|SAD|><|Speech|><|woitn|>男孩在拿饼干", "model": "SenseVoice"}
    client = Mock(request_transcription=Mock(return_value=body))
    assert transcribe_audio(client, tmp_path, "zh", allowed_hosts=())[0].text == "男孩在拿饼干"


def test_terminal_colors_and_nfd(read_file):
    text = '@Begin\n\x1b[32m*PAR:\tcafe\u0301 .\x1b[0m %snd:"a"\xa0100\xa0900\n@End'
    assert read_file("a.cha", text).segments == (Segment("caf\u00e9.", 0.1, 0.9, "PAR"),)
