import random
import re
import time
from html import unescape

import pytest
from markdown_it import MarkdownIt

from modeling.text.quotes import QuoteFinder
from reviewapp.explanations.rendering import (
    find_replacements,
    flatten_explanation,
    render_characters,
    render_explanation,
)
from reviewapp.models import Recording
from tests.explanations import LIST_EXPLANATION, TABLE_EXPLANATION
from tests.files import build_corpus_rows

FRAGMENTS = [
    *"*_`#>|-+~\\:<&[]()\n\n\t\r 1甲乙a𠮷：“”",
    *(
        "**",
        "\n\n",
        "\r\n",
        "\n- ",
        "\n  - ",
        "\n1. ",
        "\n> ",
        "\n### ",
        "```",
        "\n|-|-|\n",
        "\n|a|b|",
        "\\|",
    ),
]


def render_structure(text, **options):
    html = re.sub(r'</?span[^>]*>| data-offset="\d+"', "", render_explanation(text, **options))
    return html.removeprefix('<div class="markdown">').removesuffix("</div>")


def get_pieces(html):
    return [
        (int(offset), unescape(text)) for offset, text in re.findall(r'data-offset="(\d+)">([^<]*)', html)
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**结论：**该受试者", "<p><strong>结论：</strong>该受试者</p>"),
        ("提示**“停顿”**和*（重复）*等", "<p>提示<strong>“停顿”</strong>和<em>（重复）</em>等</p>"),
        ("**甲：**乙，**丙：**丁", "<p><strong>甲：</strong>乙，<strong>丙：</strong>丁</p>"),
        ("语义错误：有\r\n停顿：无", "<p>语义错误：有<br>停顿：无</p>"),
        ("3*4*5，2~3秒，4~5秒", "<p>3*4*5，2~3秒，4~5秒</p>"),
        (">2秒的停顿", "<p>&gt;2秒的停顿</p>"),
        ("    缩进\n---", "<p>缩进</p><hr>"),
        ("1. 1\n3. 3", '<ol><li value="1"><p>1</p></li><li value="3"><p>3</p></li></ol>'),
        ("```结论\n甲\n```", "<pre>结论\n甲\n</pre>"),
        ("<img src=x> &lt; ![a](b) [c](d)", "<p>&lt;img src=x&gt; &amp;lt; ![a](b) [c](d)</p>"),
        ("[a]: https://example.org", "<p>[a]: https://example.org</p>"),
        (
            "|甲|\n|-|\n|-|+|",
            "<table><thead><tr><th>甲</th></tr></thead><tbody><tr><td>-</td><td>+</td></tr></tbody></table>",
        ),
    ],
)
def test_rendering(text, expected):
    assert render_structure(text) == expected


@pytest.mark.parametrize("text", [LIST_EXPLANATION, TABLE_EXPLANATION])
def test_structure_matches_commonmark(text):
    # A space after the closing marker makes the emphasis valid CommonMark.
    spaced = re.sub(r"(?<=[：）])\*\*", "** ", text)
    expected = MarkdownIt("commonmark", {"breaks": True, "xhtmlOut": False}).enable("table").render(spaced)
    ignored = r'\s|</?p>|value="\d"|(?<=h)\d'
    assert re.sub(ignored, "", render_structure(text)) == re.sub(ignored, "", expected)


def test_random_text_keeps_content_and_offsets():
    generator = random.Random(0)
    verbatim_count = 0
    for _ in range(2000):
        text = "".join(generator.choices(FRAGMENTS, k=generator.randint(1, 25)))
        html = render_explanation(text)
        verbatim_count += "verbatim" in html
        hidden, end = "", 0
        for offset, piece in get_pieces(html):
            assert offset >= end and piece.split() == text[offset : offset + len(piece)].split(), text
            hidden, end = hidden + text[end:offset], offset + len(piece)
        list_markers = r"1+[.)]"
        assert not re.sub(rf"{list_markers}|[\s*_`#>|+~\\:-]", "", hidden + text[end:]), text
    assert verbatim_count < 20


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "> " * 9999 + "甲",
        "- " * 9999 + "甲",
        "**乙 " * 2499 + "甲" + " 乙**" * 2499,
        "*" * 9999 + "甲" + "*" * 9999,
        "`乙``" * 4999 + "甲",
        "|乙" * 250 + "\n" + "|-" * 250 + "\n甲" * 9000,
        "- 甲\n" * 5000,
        "“甲”" * 6666,
    ],
    ids=lambda text: ascii(text[:4]),
)
def test_hostile_text_is_fast_and_complete(text):
    quotes, started = QuoteFinder(["甲"]).find_quotes(text), time.process_time()
    html = render_explanation(text, quotes, revision=text.replace("甲", "甲丙"))
    assert time.process_time() - started < 2
    assert (html.count("甲"), html.count("丙")) == (text.count("甲"),) * 2


def test_quote_spans_emphasis():
    text = "- 𠮷说“看见**小猫**”"
    html = render_explanation(text, QuoteFinder(["看见小猫"]).find_quotes(text))
    quoted = re.findall(r'class="quote"[^>]*><span data-offset="(\d+)">([^<]*)', html)
    assert (quoted, html.count("tabindex")) == ([("4", "“看见"), ("9", "小猫"), ("13", "”")], 1)


@pytest.mark.parametrize(
    ("text", "revision", "expected"),
    [
        ("**停顿**较多", "**停顿**较少", "<p><strong>停顿</strong>较<del>多</del><ins>少</ins></p>"),
        ("**甲乙丙**", "甲乙丙", "<p><strong><del>**</del>甲乙丙<del>**</del></strong></p>"),
        ("- 甲\n- 乙", "- 甲\n- 丙\n- 乙", "<ul><li><p>甲<ins>\n- 丙</ins></p></li><li><p>乙</p></li></ul>"),
        ("- 甲\n- 乙", "- 甲\n- 无乙", "<ul><li><p>甲</p></li><li><p><ins>无</ins>乙</p></li></ul>"),
        ("甲\r\n乙", "甲\n乙<b>", "<p>甲<br>乙<ins>&lt;b&gt;</ins></p>"),
        ("甲乙", "甲\n乙", "<p>甲<ins>↵</ins>乙</p>"),
    ],
)
def test_tracked_changes(text, revision, expected):
    assert render_structure(text, revision=revision) == expected


def test_random_edits_are_all_displayed():
    generator = random.Random(0)
    for original in [LIST_EXPLANATION, TABLE_EXPLANATION] * 50:
        revision = original
        for _ in range(generator.randint(1, 8)):
            start = generator.randrange(len(revision))
            inserted = generator.choice(["", "鑫", "\n- 鑫", "**鑫**"])
            revision = revision[:start] + inserted + revision[start + generator.randint(0, 20) :]
        patched = original
        for edit in reversed(find_replacements(original, revision)):
            patched = patched[: edit.start] + edit.inserted + patched[edit.end :]
        assert patched == revision
        accepted = re.sub(
            r"<del.*?</del>|<[^>]*>", "", render_explanation(original, revision=revision), flags=re.S
        )
        assert re.findall("[一-鿿]", accepted) == re.findall("[一-鿿]", revision)


def test_flattened_text_keeps_structure():
    characters = flatten_explanation("### 分析\n2. <甲>\n- 乙\n\n|丙|丁|\n|-|-|\n|有|无|")
    assert (
        render_characters(characters) == "<b>分析</b> 2. &lt;甲&gt; • 乙 [<b>丙</b> / <b>丁</b>] [有 / 无] "
    )


def test_recording_page_renders_markdown(import_rows, admin):
    import_rows([row | {"explanation:model": TABLE_EXPLANATION} for row in build_corpus_rows(people=1)])
    recording = Recording.objects.first()
    page = admin.get(f"/recordings/{recording.public_id}/").text
    assert re.search(r"<th><span[^>]*>维度</span></th>", page) and "**" not in page
    assert recording.explanations.get(source__name="model").text == TABLE_EXPLANATION
