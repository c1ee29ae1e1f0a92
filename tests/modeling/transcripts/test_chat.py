import pytest

from modeling.transcripts import Segment, parse_text

CHAT = """@UTF8
@Begin
@Participants:\tPAR Margaret Participant, INV Investigator
@ID:\teng|Pitt|PAR|71;|female|ProbableAD||Participant|18||
@Comment:\tknown to have
\tdementia
*INV:\twhat do you see ? \x150_1500\x15
*PAR:\ta boy \x152000_2500\x15
\tand a girl . \x152500_4250\x15
%com:\ttypical of
\tdementia
@End
"""
EXPECTED_SEGMENTS = (Segment("what do you see?", 0, 1.5, "INV"), Segment("a boy and a girl.", 2, 4.25, "PAR"))


@pytest.mark.parametrize(
    "text",
    [CHAT, CHAT.replace("\n", "\r\n"), CHAT.replace("\x15", "•"), " ".join(CHAT.replace("\x15", "").split())],
)
def test_pasted_chat_keeps_only_main_tiers(text):
    assert parse_text(text).segments == EXPECTED_SEGMENTS


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("&-um the &+co cookie &uh jar .", "um the co- cookie uh jar."),
        ("<the boy> [//] the [/] the girl .", "the boy— the— the girl."),
        ("no [x 3] <I know> [x 2] .", "no no no I know I know."),
        ("a (.) b (...) c (1:02.5) d +...", "a (…) b (………) c (62.5 s) d…"),
        ("&=laughs xxx 0is fallin(g) [: falling] [* p] . [+ gram]", "(laughs) (?) falling."),
        ("water [% typical of AD] &*INV:mhm ↫r-r↫runs .", "water (INV: mhm) r-r-runs."),
        ('10 cookies . \x15%snd:"ad_012"_10_20\x15', "10 cookies."),
        ("&-嗯 那个 [/] 那个 男孩 , 拿 饼干 .", "嗯那个— 那个男孩，拿饼干。"),
    ],
)
def test_notation_is_converted_to_display_text(line, expected):
    assert parse_text(f"*PAR:\t{line}").text == expected


def test_diagnostic_speaker_code_is_replaced():
    assert (
        parse_text("*INV:\tand &*AD1:yes then ?\n*AD1:\tno .").text == "INV: and (PAR: yes) then?\nPAR: no."
    )


@pytest.mark.parametrize("text", [" 嗯 那个 [/] 男孩 (.)\r\n\r\nPAR: &-um ", "*Note: 100% sure, me@ID: x"])
def test_non_chat_text_is_unchanged(text):
    assert parse_text(text).text == text
