from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modeling.labels import CLASSES
from modeling.sampling.splits import draw_dev

corpora = st.lists(st.tuples(st.integers(0, 25).map(str), st.sampled_from([*CLASSES, None])), max_size=80)
property_settings = settings(deadline=None, max_examples=60, derandomize=True)


def build_recordings(label, sizes):
    return [(f"{label}{number}", label) for number, size in enumerate(sizes) for _ in range(size)]


def compute_shares(recordings, dev):
    totals = Counter(label for _, label in recordings)
    dev_counts = Counter(label for participant, label in recordings if participant in dev)
    return [dev_counts[label] / total for label, total in totals.items()]


@pytest.mark.slow
@property_settings
@given(corpora)
def test_train_keeps_every_class(recordings):
    dev = draw_dev(recordings)
    assert dev <= {participant for participant, _ in recordings}
    assert all(share < 1 for share in compute_shares(recordings, dev))


@property_settings
@given(corpora, st.randoms())
def test_input_order_is_irrelevant(recordings, random):
    assert draw_dev(random.sample(recordings, len(recordings))) == draw_dev(recordings)


@property_settings
@given(st.lists(st.lists(st.integers(1, 50), min_size=2, max_size=8), min_size=3, max_size=3))
def test_dev_gets_every_class(sizes):
    recordings = [
        row
        for label, class_sizes in zip(CLASSES, sizes, strict=True)
        for row in build_recordings(label, class_sizes)
    ]
    assert all(share > 0 for share in compute_shares(recordings, draw_dev(recordings)))


@pytest.mark.slow
@property_settings
@given(st.integers(0, 70), st.lists(st.integers(1, 3), min_size=25, max_size=40), st.integers(0, 1000))
def test_share_with_dominant_speaker(dominant, others, seed):
    recordings = build_recordings("AD", [dominant, *others]) + build_recordings("HC", others)
    assert compute_shares(recordings, draw_dev(recordings, seed=seed)) == pytest.approx([0.2, 0.2], abs=0.04)


@pytest.mark.parametrize("seed", range(10))
def test_dominant_speaker_stays_in_train(seed):
    recordings = [
        *build_recordings("AD", [47] + [2] * 7 + [1] * 18),
        *build_recordings("MCI", [2] * 41 + [1] * 10),
        ("AD25", "MCI"),
        *build_recordings("HC", [3] * 20 + [2] * 24),
    ]
    dev = draw_dev(recordings, seed=seed)
    assert "AD0" not in dev
    assert compute_shares(recordings, dev) == pytest.approx([0.2] * 3, abs=0.02)


def test_seed_fixes_the_draw():
    recordings = build_recordings("HC", [1] * 15)
    assert draw_dev(recordings) == {"HC12", "HC14", "HC3"}
    assert draw_dev(recordings, seed=1) != draw_dev(recordings)


@pytest.mark.parametrize("stratum_size", [1, 2, 3, 10, 30])
def test_each_stratum_gets_its_share(stratum_size):
    recordings = build_recordings("HC", [1] * 120)
    strata = {name: str(index // stratum_size) for index, (name, _) in enumerate(recordings)}
    dev = draw_dev(recordings, share=0.3, strata=strata)
    counts = Counter(strata[name] for name in dev)
    assert len(dev) == 36
    assert all(abs(counts[stratum] - 0.3 * stratum_size) <= 1 for stratum in strata.values())
