import pytest

from modeling.errors import InvalidInputError
from modeling.labels import parse_label


@pytest.mark.parametrize(
    "text",
    [
        "AD(-)",
        "AD（—）",
        "AD-",
        "-AD",
        "MCI?",
        "MCI？",
        "?AD",
        "AD(±)",
        "AD×",
        "~MCI",
        "!AD",
        "MCI→AD",
        "非痴呆",
        "MCI待排",
        "疑似AD",
        "non-AD",
        "possible AD",
        "AD (-) ",
        "AD*",
    ],
)
def test_qualified_label(text):
    with pytest.raises(InvalidInputError, match="negated, unconfirmed"):
        parse_label(text)


@pytest.mark.parametrize(
    "text",
    ["AD(+)", "Probable AD", "probable-AD", "Alzheimer’s disease", "痴呆（AD）", "AD组", "A.D.", "【AD】"],
)
def test_confirmed_label(text):
    assert parse_label(text) == "AD"
