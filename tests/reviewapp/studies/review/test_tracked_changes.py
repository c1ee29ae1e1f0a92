import re

import pytest

from reviewapp.explanations.rendering import render_explanation


@pytest.mark.parametrize(
    ("original", "revision", "expected"),
    [
        ("*仅供参考。*", "*仅供参考。*补充", "<em>仅供参考。</em><ins>补充</ins>"),
        ("*仅供参考。*", "*仅供参考。补充*", "<em>仅供参考。<ins>补充</ins></em>"),
        ("*仅供参考。*", "补充*仅供参考。*", "<ins>补充</ins><em>仅供参考。</em>"),
        ("**结论：**正常", "**结论：**基本正常", "<strong>结论：</strong><ins>基本</ins>正常"),
    ],
)
def test_insertion_keeps_its_emphasis(original, revision, expected):
    html = render_explanation(original, revision=revision)
    assert re.sub(r"</?(div|p|span)\b[^>]*>", "", html) == expected
