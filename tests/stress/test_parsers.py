import re
import time
from random import Random

import pytest

from tests.stress.parsers import PARSERS, SRT, build_zip, get_samples, is_accepted
from tests.stress.size import FULL

pytestmark = pytest.mark.slow

EDGE_CASE_TOKENS = [
    *(b"", b"\0", b"\xff", b'"', b"\r", b"\n", b"\t", b",", b"[", b"<", b"..", b"/", b"\\", b"\\ud800"),
    *(b"-1", b"0", b"nan", b"inf", b"1e999", b"true", b"[]", b"{}", b"1979-05-27", b"9" * 30, b"9" * 5000),
    *(b"x" * 300, b"[" * 3000),
    *(
        text.encode()
        for text in ("²", "٣", "①", "ﷺ", "İ", "ß", "\u2028", "\ufeff", "𠮷", "〇", "“", "”", "％")
    ),
]


def mutate_sample(sample, random):
    """Replace, prefix or corrupt one to three tokens of `sample`."""
    tokens = re.findall(rb"[\w.\x80-\xff]+|.", sample, re.DOTALL)
    for _mutation in range(random.randint(1, 3)):
        index, edge_case = random.randrange(len(tokens)), random.choice(EDGE_CASE_TOKENS)
        corrupted = random.randbytes(1) + tokens[index][1:]
        tokens[index] = random.choice(
            [edge_case, edge_case, edge_case + tokens[index], random.choice(tokens), corrupted]
        )
    return b"".join(tokens)


@pytest.mark.parametrize("name", PARSERS)
def test_mutated_input_never_crashes(name):
    assert all(is_accepted(name, sample) for sample in get_samples(name))
    random, crashes = Random(0), {}
    for _iteration in range((1000 if FULL else 100) // (20 if name == "xlsx" else 1)):
        data = mutate_sample(random.choice(get_samples(name)), random)
        try:
            is_accepted(name, data)
        except Exception as error:
            crashes.setdefault(repr(error)[:60], data[:600])
    assert crashes == {}


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("transcript", SRT.replace("02,500", "02" + "9" * 5000 + "500")),
        ("transcript", SRT.replace("00:00:01", "9" * 20 + ":00:01")),
        ("transcript", "x" + "\n" * 200_000 + "x\n" + SRT),
        ("jsonl", '{"audio": "a.wav", "\\ud800": 1}'),
        ("csv", f"participant_id,audio\np,{'字' * 100}.wav"),
        ("zip", build_zip({"a": "x"}).replace(b"aPK\5", b"\0PK\5")),
        ("response", "[" * 3000),
        ("response", '["\\ud800"]'),
    ],
    ids=lambda value: ascii(value[:10]),
)
def test_regression_input_finishes_quickly(name, data):
    start_time = time.process_time()
    is_accepted(name, data.encode() if isinstance(data, str) else data)
    assert time.process_time() - start_time < 10
