import pytest

from modeling.errors import InvalidInputError
from modeling.text.decoding import check_encoding, decode_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_windows_encodings(encoding):
    text = "受试者：男孩站在凳子上拿饼干。"
    assert decode_text(text.encode(encoding)) == text


def test_chinese_after_long_ascii_prefix():
    text = "p1,HC\n" * 60_000 + "受试者,轻度认知障碍,男孩站在凳子上拿饼干\n"
    assert decode_text(text.encode()) == text


@pytest.mark.parametrize("text", ["猫 狗 猪 牛 羊 马 鸡 鸭", "门诊000,a.wav", "访谈/甲.wav"])
def test_short_gbk(text):
    assert decode_text(text.encode("gbk")) == text


@pytest.mark.parametrize("encoding", ["big5", "utf-8", "utf-16"])
def test_encoding_applies_to_non_unicode(encoding):
    assert decode_text("男孩在拿餅乾".encode(encoding), "big5") == "男孩在拿餅乾"


@pytest.mark.parametrize("name", ["klingon", "rot13"])
def test_unknown_encoding(name):
    with pytest.raises(InvalidInputError, match=name):
        check_encoding(name)
