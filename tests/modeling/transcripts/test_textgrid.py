import pytest

from modeling.errors import InvalidInputError
from modeling.transcripts import Segment, read_transcript

QUESTION, ANSWER = (0, 2, "what do you see"), (2, 5, 'a "cookie" jar')


@pytest.fixture
def write_textgrid(tmp_path):
    def write_tiers(tiers):
        lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 9, "<exists>", len(tiers)]
        for name, intervals in tiers.items():
            lines += ['"IntervalTier"', f'"{name}"', 0, 9, len(intervals)]
            for start, end, text in intervals:
                lines += [start, end, '"{}"'.format(text.replace('"', '""'))]
        path = tmp_path / "a.TextGrid"
        path.write_text("\n".join(map(str, lines)), encoding="utf-16")
        return path

    return write_tiers


def test_words_merge_into_phrases(write_textgrid):
    words = [(0, 1, "嗯"), (1, 2, "男孩"), (2, 4, "sil"), (4, 5, "男孩"), (5, 6, "男孩")]
    path = write_textgrid({"phones": [(0, 1, "en"), (1, 2, "n")], "words": words})
    assert read_transcript(path).segments == (Segment("嗯男孩", 0, 2), Segment("男孩男孩", 4, 6))


@pytest.mark.parametrize(
    ("interviewer_tier", "participant_tier", "names"),
    [
        ("医生", "AD患者", ("INV", "PAR")),
        ("Dr Wang - words", "control07 - words", ("S1", "S2")),
        ("Dr Wang", "participant", ("S1", "PAR")),
    ],
)
def test_speaker_names_are_neutral(write_textgrid, interviewer_tier, participant_tier, names):
    transcript = read_transcript(write_textgrid({participant_tier: [ANSWER], interviewer_tier: [QUESTION]}))
    assert transcript.text == f'{names[0]}: what do you see\n{names[1]}: a "cookie" jar'


@pytest.mark.parametrize(
    "extra_tiers",
    [
        {"notes": [(6, 9, "seems confused")]},
        {"tier 3": [(6, 9, "MMSE 18")]},
        {"anomia": [(3, 4, "searches for the word")]},
        {"words": [(2, 3, "a"), (3, 4, "cookie"), (4, 5, "jar")]},
        {"PAR phones": [(2, 3, "AH0")]},
    ],
)
def test_non_speech_tiers_are_dropped(write_textgrid, extra_tiers):
    assert read_transcript(write_textgrid(extra_tiers | {"PAR": [ANSWER]})).text == ANSWER[2]


def test_overlapping_interviewer_is_included(write_textgrid):
    assert read_transcript(write_textgrid({"PAR": [ANSWER], "INV": [(3, 4, "mhm")]})).text.endswith(
        "\nINV: mhm"
    )


def test_speaker_tier_assigns_speakers(write_textgrid):
    path = write_textgrid({"speaker": [(0, 2, "doctor"), (2, 5, "MCI_3")], "text": [QUESTION, ANSWER]})
    assert [segment.speaker for segment in read_transcript(path).segments] == ["INV", "PAR"]


def test_rejects_ambiguous_tiers(write_textgrid):
    with pytest.raises(InvalidInputError, match="“Mary” and “John” cover the same time"):
        read_transcript(write_textgrid({"Mary": [ANSWER], "John": [(3, 4, "searches for the word")]}))


def test_rejects_truncated_file(write_textgrid):
    path = write_textgrid({"text": [QUESTION, ANSWER]})
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InvalidInputError, match="damaged"):
        read_transcript(path)


@pytest.mark.parametrize("name", ["PAR", "患者"])
def test_spoken_numbers_are_kept(write_textgrid, name):
    path = write_textgrid({"INV": [(0, 2, "一百减七")], name: [(2, 4, "93"), (4, 6, "86")]})
    assert read_transcript(path).text == "INV: 一百减七\nPAR: 93\nPAR: 86"


@pytest.mark.parametrize("name", ["sentence", "PAR utterance", "tier 2"])
def test_numbering_tier_is_dropped(write_textgrid, name):
    path = write_textgrid({name: [(2, 5, "1")], "PAR words": [(2, 3, "a"), (3, 5, "jar")]})
    assert read_transcript(path).text == "a jar"


def test_word_tier_is_detected_by_content(write_textgrid):
    words = [(0, 0.2, "the"), (0.2, 0.5, "boy"), (0.5, 1, "falls"), (3, 3.5, "water")]
    assert read_transcript(write_textgrid({"PAR0": words})).text == "the boy falls\nwater"
