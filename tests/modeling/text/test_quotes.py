import pytest

from modeling.text.quotes import QuoteFinder

PHRASES = [
    "嗯，我今年78岁。",
    "小男孩站在等子上，拿那个",
    "饼干，妈妈在洗碗",
    "The boy's education, um, fell.",
]


def heard(explanation):
    """The words of the transcript that each quote leads to."""
    for quote in QuoteFinder(PHRASES).find_quotes(explanation):
        if place := quote.location:
            text = "|".join(PHRASES[place.first_phrase : place.last_phrase + 1])
            yield text[place.start : len(text) - len(PHRASES[place.last_phrase]) + place.end], place.exact
        else:
            yield None


@pytest.mark.parametrize(
    ("explanation", "words", "exact"),
    [
        ("说“妈妈，在洗碗。”", "妈妈在洗碗", True),
        ("說「媽媽在洗碗」", "妈妈在洗碗", True),
        ("说“站在凳子上”", "站在等子上", False),
        ("说‘拿那个饼干’", "拿那个|饼干", True),
        ('说"今年七十八岁"', "今年78岁", True),
        ("说“小男孩……饼干”", "小男孩站在等子上，拿那个|饼干", True),
        ("She doesn't say 'the boy's education' twice", "The boy's education", True),
    ],
)
def test_a_quote_leads_to_its_words(explanation, words, exact):
    assert list(heard(explanation)) == [(words, exact)]


@pytest.mark.parametrize("quote", ["小女孩站在", "今年87岁", "饼干……小男孩", "cat", "马", "妈妈洗碗"])
def test_other_words_are_not_found(quote):
    assert list(heard(f"说“{quote}”")) == [None]


def test_apostrophes_and_empty_marks_are_no_quotes():
    assert list(heard("The boy's mother isn't there “……” 说“")) == []
